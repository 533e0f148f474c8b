// The columns that were left out as leaks, and the way to keep one.

import { card, el, jobButton, muted } from "../base/dom.js";

export const keptWith = (kept, column) => [...[kept ?? []].flat(), column];

/** `keep(column)` gives the control that keeps one, if there is a way. */
export function leftOutCard({ left_out: columns }, keep = () => null, note = null) {
  if (!columns?.length) return null;
  return card("Left out as leaks",
    muted("Keep a column only if its value is known whenever a prediction is needed."),
    el("ul", { class: "leaks" }, columns.map(({ table, column, reason }) =>
      el("li", null, el("span", null, el("strong", null, el("bdi", null, `${table}.${column}`)), " ", reason), keep(`${table}.${column}`)))),
    note);
}

/** For a stored graph: keeping a column opens the form for `job`, on the files that it was read from. */
export function storedLeftOutCard({ report, requested }, job) {
  function keep(column) {
    const graph = { ...requested.graph, keep_column: keptWith(requested.graph.keep_column, column) };
    return Object.assign(jobButton("Keep it", { ...job, ...requested, graph }), { ariaLabel: `Keep ${column}` });
  }
  return leftOutCard(report, keep, el("p", { class: "muted for-writers" },
    "That opens a new job on the files that were last read whole. Choose newer ones there if a day's changes have been added since."));
}
