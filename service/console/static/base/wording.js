// The server words its messages for the command line. Here they are put in the console's words.

import { title } from "./format.js";

const LABELS = new Map([["model.name", "Name of the model"], ["model.type", "Model"]]);
const SERVER_FLAGS = new Set(["memory", "store", "workers", "device", "scheduler"]);
const COMMANDS = new Map([
  ["top", "the ranked list"], ["diff", "“What changed”"], ["live", "“Make live”"],
  ["update", "“Add a day's changes”"], ["apply", "“Apply to new data”"],
  ...["run", "ingest", "train", "estimate", "compare"].map((kind) => [kind, `the job “${kind}”`]),
]);
const PIECES = new RegExp([
  /(?<!\w)(?:'[^'\n]*'|"[^"\n]*")/, // what is quoted is the user's own text
  /`(?<path>[a-z0-9_.]+)`/,
  /(?<![\w-])(?<!server's )--(?<flag>[a-z][a-z0-9]*(?:-[a-z0-9]+)*)/,
  /(?<=^|\. )hopline (?<first>[a-z]+)|\bhopline (?<command>[a-z]+)(?: [\w.-]+(?=\.$))?/,
].map(({ source }) => source).join("|"), "g");

/** What a form calls the field at a path of a job's body, such as "graph.id_column". */
export const labelOf = (path) => LABELS.get(path) ?? title(path.split(".").at(-1));

function flagWords(flag) {
  if (SERVER_FLAGS.has(flag)) return `the server's --${flag}`;
  const name = flag.replaceAll("-", "_");
  return /^no_(?!header|label)/.test(name) ? `“${title(name.slice(3))}” turned off` : `“${title(name)}”`;
}

export function worded(message, label = labelOf) {
  return message.replace(PIECES, (whole, ...found) => {
    const { path, flag, first, command } = found.at(-1);
    if (path) return `“${label(path)}”`;
    if (flag) return flagWords(flag);
    return COMMANDS.get(command) ?? COMMANDS.get(first)?.replace(/^t/, "T") ?? whole;
  });
}
