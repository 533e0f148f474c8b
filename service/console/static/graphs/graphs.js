// The list of graphs, and the page of one.

import { get } from "../base/api.js";
import { card, damageNotices, el, heading, jobButton, link, nothingYet, table } from "../base/dom.js";
import { count, moment, title } from "../base/format.js";
import { storedLeftOutCard } from "./left-out.js";
import { report } from "./report.js";
import { canAnalyze, canCompare, studyCards } from "./studies.js";

const LIKELY_TASKS = new Map([["tags", "multilabel"], ["number", "regression"], ["vector", "regression"]]);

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
      canCompare(graph) && jobButton("Compare models", job("compare")),
      jobButton("Train", job("train"), "primary")),
    report(graph, { studies: await studyCards(graph, job, signal), leftOut: storedLeftOutCard(graph, { kind: "ingest", name }) }),
    graph.feature_sets.length > 0 && card("Feature sets", table("Feature sets", [
      ...["filter", "hops", "normalization"].map((key) => ({ title: title(key), cell: (set) => set.propagation[key] })),
      { title: "Columns", kind: "number wide", cell: (set) => count(set.columns) },
      { title: "Made", kind: "whole wide", cell: (set) => moment(set.created) },
    ], graph.feature_sets)),
    others.length > 0 && card("Other versions", el("p", { class: "actions" },
      others.map((version) => link(`Version ${version}`, ["graphs", name], { version })))),
  ];
}
