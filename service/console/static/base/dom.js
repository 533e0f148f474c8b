// Building the page. A string always becomes a text node, so users' text is never markup.

import { worded } from "./wording.js";

const SVG = "http://www.w3.org/2000/svg";
const LONG_WORD = /\S{26}/;

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (value === false || value == null) continue;
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(node.style, value); // the policy bars the attribute
    else if (value === true) node.setAttribute(name, "");
    else node.setAttribute(name, value);
  }
  return fill(node, children);
}

export const el = (tag, attributes, ...children) =>
  build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS(SVG, tag), attributes, children);

/** Replaces a node's children. Lists are flattened, and false, null and undefined left out. */
export function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child !== false && child != null) node.append(child);
  }
  return node;
}

/** The address of a view. Ids may hold any character, so they go in `query`. */
export function route(parts, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  const search = given.length ? `?${new URLSearchParams(given)}` : "";
  return `#/${parts.map(encodeURIComponent).join("/")}${search}`;
}

export const link = (text, parts, query) => el("a", { href: route(parts, query) }, text);

export const linkButton = (text, parts, query, kind = "") =>
  el("a", { href: route(parts, query), class: `button ${kind}` }, text);

/** Leads to the form for a new job, filled in with as much of a job's body as is given. */
export const jobButton = (text, body, kind = "", query = {}) =>
  linkButton(text, [body?.kind === "run" && body.question ? "ask" : "new"], { body: body && JSON.stringify(body), ...query }, `for-writers ${kind}`);

export const askButton = (kind = "") => linkButton("Ask a question", ["ask"], {}, `for-writers ${kind}`);

export const muted = (...text) => el("p", { class: "muted" }, text);

export const badge = (text, kind = text) => el("span", { class: `badge ${kind}` }, text);

export const failure = (error) =>
  el("p", { class: "notice bad", role: "alert" }, worded(error.message ?? error));

export const warnings = (messages = []) => messages.map((message) => el("p", { class: "notice warn" }, worded(message)));

/** Names what a list or a page had to leave out. */
export const damageNotices = (damage) =>
  damage.map(({ owner, detail }) => el("p", { class: "notice bad" }, el("strong", null, `Damaged: ${owner}. `), detail));

export function heading(title, subtitle, ...actions) {
  document.title = `${title} · Hopline`;
  return el("div", { class: "heading" },
    el("div", null, el("h1", { tabindex: -1 }, title), subtitle && muted(subtitle)),
    el("div", { class: "actions" }, actions));
}

export const nothingYet = (things) =>
  el("div", { class: "card empty" }, el("h2", null, `No ${things} yet`),
    muted("Ask a question of linked tables, or start from a table of edges and a table of nodes."),
    el("p", { class: "actions" }, askButton("primary"), jobButton("Start a job")));

export const card = (title, ...children) =>
  el("section", { class: "card", "aria-label": title }, el("h2", null, title), children);

export const folded = (title, ...children) =>
  el("details", null, el("summary", null, title), children);

export const json = (value) => el("pre", { tabindex: 0 }, JSON.stringify(value, null, 2));

/** Names and values, as large tiles or as a plain list. Pairs without a value are left out. */
export const facts = (pairs, kind = "facts") =>
  el("dl", { class: kind }, pairs.filter(([, value]) => value != null).map(([name, value]) =>
    el("div", null, el("dt", null, name), el("dd", null, value))));

/**
 * A column is {title, cell(record), kind, sort(record)}. One with `sort` has a heading that orders
 * the rows by it. The rows past `limit` are held back. A wide table scrolls, by keyboard too.
 */
export function table(label, columns, records, limit = Infinity) {
  const body = el("tbody");
  const row = (record) =>
    el("tr", null, columns.map(({ cell, kind }) => el("td", { class: kind }, cell(record))));
  function show() {
    fill(body, records.slice(0, limit).map(row));
    body.classList.toggle("long-names", [...body.rows].some(({ cells }) => LONG_WORD.test(cells[0].textContent)));
    return body;
  }
  const titles = columns.map(({ title, kind, sort }, place) => el("th", { scope: "col", class: kind },
    sort ? el("button", { type: "button", class: "bare sorts", onclick: () => sortBy(place) }, title) : title));

  function sortBy(place) {
    const { sort } = columns[place];
    const sign = titles[place].ariaSort === "ascending" ? -1 : 1;
    for (const title of titles) title.ariaSort = null;
    titles[place].ariaSort = sign > 0 ? "ascending" : "descending";
    records = records.toSorted((a, b) => sign * compare(sort(a), sort(b)));
    show();
  }
  const box = el("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": label },
    el("table", null, el("thead", null, el("tr", null, titles)), show()));
  if (records.length <= limit) return box;
  const onclick = ({ target }) => {
    limit = Infinity;
    show();
    target.remove();
    box.focus({ preventScroll: true });
  };
  return el("div", null, box, el("button", { type: "button", class: "quiet", onclick }, `Show all ${records.length.toLocaleString("en")}`));
}

const collator = new Intl.Collator(undefined, { numeric: true });
const compare = (a, b) => (typeof a === "string" ? collator.compare(a, b) : a - b);

/** As `table`, for one that may be long. A last row or two are not worth a button. */
export const longTable = (label, columns, records, limit = 12) =>
  table(label, columns, records, records.length <= limit + 2 ? Infinity : limit);

/** A bar from 0 to 1. The figure beside it says the same, so it is hidden from screen readers. */
export const bar = (share, kind = "") =>
  el("span", { class: `bar ${kind}`, "aria-hidden": "true" },
    el("span", { style: { width: `${100 * Math.min(Math.abs(share) || 0, 1)}%` } }));

let fields = 0;

export function field(label, input, hint) {
  input.id = `field-${++fields}`;
  if (input.type === "fieldset") input.ariaLabel = label; // no label can point at one
  if (hint) input.setAttribute("aria-describedby", `${input.id}-hint`);
  return el("div", { class: `field ${input.type}` },
    el("label", { for: input.id }, label), input,
    hint && el("small", { id: `${input.id}-hint` }, hint));
}

/** A handler that runs `action` once at a time, and shows in `outlet` why it failed. */
export function guarded(outlet, action) {
  let busy = false;
  return async (event) => {
    event?.preventDefault();
    if (busy) return;
    busy = true;
    fill(outlet);
    try {
      await action(event);
    } catch (error) {
      if (error.name !== "AbortError") fill(outlet, failure(error));
    } finally {
      busy = false;
    }
  };
}
