// What ingest found. An entry that has no part of its own here is shown as it comes.

import { bar, card, el, facts, longTable, muted, warnings } from "../base/dom.js";
import { count, figure, plainEntries } from "../base/format.js";
import { asksForLists } from "../base/question.js";
import { recordTable, recordView, without } from "../base/record.js";
import { examplesCard } from "./examples.js";
import { leftOutCard } from "./left-out.js";
import { linkedCard } from "./linked-report.js";

const OWN_PARTS = [
  "columns", "left_out", "warnings", "question", "tables", "links", "predict", "now", "timed",
  "split", "labelled", "label_type", "label_range", "classes", "class_counts", "interactions",
];
const SIZES = ["edge_rows", "self_loops"];

/** Serves for a dry run too, whose report has fewer parts. A stored graph brings `studies` and `leftOut`. */
export function report(graph, { studies, leftOut = leftOutCard(graph.report) } = {}) {
  const found = graph.report;
  const nodes = found.question ? "Entities" : found.tables ? "Rows to predict" : found.interactions ? "Sources" : "Nodes";
  return [
    facts([
      [nodes, count(graph.nodes)], ["Items", count(found.interactions?.items)],
      [found.tables ? "Links" : "Edges", count(graph.edges)], ["Features", found.documents ? null : count(graph.features)],
      ["Groups", count(found.groups?.count)], [found.question ? "Examples" : "Labelled", found.interactions ? null : count(found.labelled)],
    ], "tiles"),
    warnings(found.warnings),
    found.question && examplesCard(found), leftOut, found.tables && linkedCard(found), studies,
    el("div", { class: "columns" },
      card(found.interactions ? "Interactions" : "Labels",
        found.interactions ? facts(plainEntries(found.interactions)) : labels(found),
        found.split && [el("h3", null, "Split"), facts(plainEntries(found.split))]),
      card("What was read", reading(without(found, OWN_PARTS), graph))),
    found.columns?.length > 0 && card("Columns", recordTable("Columns", found.columns.map(columnRow), { limit: 20, narrow: ["column", "role", found.tables ? "table" : "type", "missing"] })),
  ];
}

/** Any count but one of `SIZES` is of rows or values that were not taken as they stood. */
function reading(entries, { version, report: { tables } }) {
  const counts = Object.keys(entries).filter((key) => typeof entries[key] === "number" && !SIZES.includes(key));
  const isWhole = counts.every((key) => !entries[key]) && !tables?.some(({ dropped }) => dropped);
  const nothing = tables ? "No row was dropped or passed over." : "Nothing was merged, dropped or filled in.";
  const dropped = tables?.filter((table) => table.dropped).map(({ name, dropped: rows }) => [`Rows of ${name} without a time, dropped`, count(rows)]);
  return [
    version || tables ? isWhole && muted(nothing) : muted("A dry run doesn't count the edges."),
    dropped && facts(dropped),
    recordView(without(entries, counts.filter((key) => !entries[key]))),
  ];
}

/** Its name comes first, and a count of none is left blank. */
const columnRow = ({ name, ...column }) =>
  ({ column: name, ...Object.fromEntries(Object.entries(without(column, ["left_out"])).map(([key, value]) => [key, value || null])) });

function labels(found) {
  if (!found.labelled) return muted("There are none. To train, name the label column.");
  if (asksForLists(found.question)) return muted("Each is a list of items.");
  if (found.label_range) {
    const { min, max, length } = found.label_range;
    return facts([["Numbers in each", count(length)], ["Least", figure(min)], ["Most", figure(max)]]);
  }
  const counts = Object.entries(found.class_counts).sort((a, b) => b[1] - a[1]);
  return [
    longTable("Classes", [
      { title: "Class", cell: ([name]) => name, sort: ([name]) => name },
      { title: "Share", kind: "chart", cell: ([, size]) => bar(size / counts[0][1]) },
      { title: "Count", kind: "number", cell: ([, size]) => count(size), sort: ([, size]) => size },
    ], counts, 8),
    found.classes > counts.length && muted(`These are the largest of ${count(found.classes)}.`),
  ];
}
