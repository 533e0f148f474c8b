// Graphs, and the report of what ingest found in each.

import { get } from "./api.js";
import { bar, card, damageNotices, el, facts, heading, jobButton, link, longTable, muted, table } from "./dom.js";
import { count, figure, moment, plainEntries, title } from "./format.js";
import { linkedCard } from "./linked-report.js";
import { canAnalyze, studyCards } from "./studies.js";

const CHANGES = Object.entries({
  merged_edges: "Edge rows that repeated a pair, and were merged",
  dropped_edges: "Edges to unknown nodes, dropped",
  added_nodes: "Nodes taken from the edges",
  filled_values: "Missing values, filled and flagged",
  title_lines: "Lines above a table, passed over",
  comment_lines: "Comment lines, passed over",
  empty_lines: "Empty rows, passed over",
});

const LIKELY_TASKS = new Map([["tags", "multilabel"], ["number", "regression"], ["vector", "regression"]]);

export const nothingYet = (things) =>
  el("div", { class: "card empty" }, el("h2", null, `No ${things} yet`),
    muted("Upload a table of edges and a table of nodes to begin."),
    jobButton("Start a job", null, "primary"));

export async function graphList({ signal }) {
  const { graphs, damage } = await get(["graphs"], {}, signal);
  const size = (key) => ({ title: title(key), kind: "number", cell: (graph) => count(graph[key]) });
  const columns = [
    { title: "Name", cell: (graph) => link(graph.name, ["graphs", graph.name]) },
    ...["nodes", "edges", "features", "version"].map(size),
    { title: "Made", kind: "whole wide", cell: (graph) => moment(graph.created) },
  ];
  return [
    heading("Graphs", "The newest version of each."),
    damageNotices(damage),
    graphs.length ? el("div", { class: "card" }, table("Graphs", columns, graphs)) : nothingYet("graphs"),
  ];
}

export async function graphPage({ name, query, signal }) {
  const graph = await get(["graphs", name], { version: query.get("version") }, signal);
  const traits = graph.report.tables ? "Linked tables" : `${graph.directed ? "Directed" : "Undirected"}${graph.weighted ? ", weighted" : ""} graph`;
  const others = graph.versions.filter((version) => version !== graph.version).reverse();
  const job = (kind) =>
    ({ kind, name, graph_version: graph.version, model: { task: LIKELY_TASKS.get(graph.report.label_type) } });
  return [
    heading(name, `${traits} · version ${graph.version} · ${moment(graph.created)}`,
      canAnalyze(graph) && jobButton("Analyze", job("analyze")),
      jobButton("Compare models", job("compare")),
      jobButton("Train", job("train"), "primary")),
    report(graph, await studyCards(graph, job, signal)),
    graph.feature_sets.length > 0 && card("Feature sets", table("Feature sets", [
      ...["filter", "hops", "normalization"].map((key) => ({ title: title(key), cell: (set) => set.propagation[key] })),
      { title: "Columns", kind: "number wide", cell: (set) => count(set.columns) },
      { title: "Made", kind: "whole wide", cell: (set) => moment(set.created) },
    ], graph.feature_sets)),
    others.length > 0 && card("Other versions", el("p", { class: "actions" },
      others.map((version) => link(`Version ${version}`, ["graphs", name], { version })))),
  ];
}

/** Serves for a dry run too, whose report has fewer parts. `studies` stand near the top. */
export function report(graph, studies) {
  const found = graph.report;
  const changes = CHANGES.filter(([key]) => found[key]).map(([key, text]) => [text, count(found[key])]);
  return [
    facts([
      [found.tables ? "Rows to predict" : "Nodes", count(graph.nodes)], [found.tables ? "Links" : "Edges", count(graph.edges)], ["Features", found.documents ? null : count(graph.features)],
      ["Groups", count(found.groups?.count)], ["Labelled", count(found.labelled)],
    ], "tiles"),
    found.left_out?.map(({ table, column, reason }) => el("p", { class: "notice" }, `Left out ${table}.${column}. ${reason}`)),
    found.warnings?.map((warning) => el("p", { class: "notice warn" }, warning)),
    found.tables && linkedCard(found), studies,
    el("div", { class: "columns" },
      card("Labels", labels(found),
        found.split && [el("h3", null, "Split"), facts(plainEntries(found.split))]),
      !found.tables && card("What was read",
        found.degrees && facts([
          ["Degree: least, median, most", [found.degrees.min, found.degrees.median, found.degrees.max].map(count).join(", ")],
          ["Mean degree", found.degrees.mean.toFixed(1)],
          ["Nodes without edges", count(found.degrees.isolated)],
          ["Self-loops", count(found.self_loops)],
        ]),
        found.groups && facts([
          ["Nodes in no group", count(found.groups.ungrouped_nodes)],
          ["Parts of a group", found.groups.parts.join(", ") || null],
        ]),
        facts(plainEntries(found.documents)),
        changes.length ? facts(changes) : muted(graph.version ? "Nothing was merged, dropped or filled in." : "A dry run doesn't count the edges."))),
    found.columns?.length > 0 && card("Columns", longTable("Columns", [
      { title: "Column", kind: "name", cell: (column) => column.name },
      { title: "Table", kind: found.tables ? "whole" : "wide", cell: (column) => column.table },
      { title: "Role", cell: (column) => column.role },
      { title: "Type", cell: (column) => column.type },
      { title: "Width", kind: "number", cell: (column) => column.type && count(column.width) },
      { title: "Missing", kind: "number", cell: (column) => count(column.missing) },
      { title: "Pooled", kind: "number", cell: (column) => count(column.pooled) },
    ], found.columns, 20)),
  ];
}

function labels(found) {
  if (!found.labelled) return muted("There are none. To train, name the label column.");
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
