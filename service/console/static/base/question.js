// A question in plain words. An expression that has none stands as it was written.

const UNITS = { s: "second", min: "minute", h: "hour", d: "day", w: "week", y: "year" };
const PATH = /((?:"[^"]*"|[^(), "])+)/.source;
const TARGETS = [
  ["count", " = 0", "whether there will be no $1"],
  ["count", " > 0", "whether there will be any $1"],
  ["count", "", "the number of $1"],
  ["sum", "", "the sum of $1"],
  ["distinct", "", "which $1 they will have"],
].map(([statistic, rest, words]) => [new RegExp(`^${statistic}\\(${PATH}\\)${rest}$`), words]);
const RECENT = new RegExp(`^count\\(${PATH}, ?(\\w+)\\) > 0$`);

export const asksForLists = (question) => /^[\s(]*distinct\s*\(/i.test(question?.target ?? "");

export const inSql = (name) => (/^[a-z_]\w*$/i.test(name) ? name : `"${name.replaceAll('"', '""')}"`);

export function span(duration) {
  const [, number, unit] = duration.trim().match(/^(\d+) ?(s|min|h|d|w|y)$/) ?? [];
  if (!unit) return duration;
  return number === "1" ? UNITS[unit] : `${number} ${UNITS[unit]}s`;
}

export function targetWords(target) {
  const found = TARGETS.find(([form]) => form.test(target));
  return found ? target.replace(...found) : `the value of ${target}`;
}

export function amongWords(among) {
  const [, path, window] = among.match(RECENT) ?? [];
  return path ? `with any ${path} in the last ${span(window)}` : `for which ${among}`;
}

export const sayBack = (entity, { target, among, horizon }) =>
  `For ${among ? `the ${entity} ${amongWords(among)}` : `all ${entity}`}, predict ${targetWords(target)} in the next ${span(horizon)}.`;
