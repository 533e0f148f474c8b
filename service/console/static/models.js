// Models: their quality, their versions, and the way in to a node's answer.

import { forWriters } from "./access.js";
import { get, watch } from "./api.js";
import { changesCards, gateNotice } from "./changes.js";
import { comparison } from "./comparison.js";
import { cutoffCards } from "./cutoff.js";
import { badge, card, damageNotices, el, facts, failure, folded, guarded, heading, jobButton, link, longTable, muted, table } from "./dom.js";
import { count, moment, plainEntries, title } from "./format.js";
import { nothingYet } from "./graphs.js";
import { importanceCard } from "./importance.js";
import { lookupCard } from "./lookup.js";
import { headline, headlines, metricCards, periodsCard } from "./metrics.js";
import { rankingCard } from "./ranking.js";
import { ShownVersion } from "./version.js";

const givesOneClass = (model) => model.positive != null || ["accuracy", "macro_f1"].includes(model.metric);

// The tabs of a model's page, and their cards. Each card is given the version on screen and the view.
const TABS = [
  {
    name: null,
    title: "Overview",
    cards: [
      heldBackNotice,
      ({ model }) => model.warnings.map((warning) => el("p", { class: "notice warn" }, warning)),
      ({ model }) => headlines(model),
      lookupCard,
      ({ model }) => metricCards(model),
      ({ model }) => periodsCard(model),
      ({ model }) => importanceCard(model),
      comparisonCard,
      versionsCard,
      originCard,
    ],
  },
  { name: "ranking", title: "Who to act on", cards: [(shown, view) => view.query.has("node") && lookupCard(shown, view), rankingCard] },
  { name: "cutoff", title: "Where to cut", cards: [cutoffCards], suits: givesOneClass },
  { name: "changes", title: "What changed", cards: [changesCards, versionsCard] },
];

// The lists in a model's training that are of candidates, tried on the validation split.
const SEARCHES = ["tried", "l2_search", "word_search"];

const QUALITY = [
  { title: "Validation", kind: "number wide", cell: (model) => headline(model, "val") },
  { title: "Test", kind: "number", cell: (model) => headline(model, "test") },
  { title: "Made", kind: "whole wide", cell: (model) => moment(model.created) },
];

export async function modelList({ signal, refresh }) {
  const listing = await get(["models"], {}, signal);
  const { models, damage } = listing;
  const outage = el("div");
  watch(signal, outage, async () => {
    if (JSON.stringify(await get(["models"], {}, signal)) !== JSON.stringify(listing)) await refresh();
    return true;
  }, 5);
  const columns = [
    { title: "Name", cell: (model) => [link(model.name, ["models", model.name]), model.live == null && [" ", badge("not live", "warn")]] },
    { title: "Type", kind: "whole", cell: (model) => model.type },
    { title: "Task", kind: "wide", cell: (model) => model.task },
    { title: "Nodes", kind: "number wide", cell: (model) => count(model.nodes) },
    { title: "Version", kind: "number wide", cell: (model) => model.version },
    ...QUALITY,
  ];
  return [
    heading("Models", "The live version of each.", jobButton("New job", null, "primary")),
    outage, damageNotices(damage),
    models.length ? el("div", { class: "card" }, table("Models", columns, models)) : nothingYet("models"),
  ];
}

export async function modelPage(view) {
  const shown = await ShownVersion.open(view);
  const { model } = shown;
  const graph = link(`graph ${model.graph}, version ${model.graph_version}`, ["graphs", model.graph], { version: model.graph_version });
  const outage = el("div");
  const tabs = TABS.filter(({ suits }) => !suits || suits(model));
  const tab = tabs.find(({ name }) => name === view.query.get("tab")) ?? tabs[0];
  shown.follow(outage);
  return [
    heading(model.name, [shown.label(), ` · ${model.type}, ${model.task} · on `, graph],
      jobButton("Add a day's changes", shown.updateJob()), jobButton("Apply to new data", shown.job("apply")), jobButton("Train", shown.trainingJob())),
    outage, damageNotices(model.damage),
    el("nav", { class: "tabs", "aria-label": "Views of the model" }, tabs.map((one) =>
      el("a", { href: shown.route({ tab: one.name }), "aria-current": one === tab && "page" }, one.title))),
    notLiveNotice(shown),
    await Promise.all(tab.cards.map((make) => make(shown, view))),
  ];
}

/** Of the version on screen, or else of the newest, unless that has since been promoted. */
function heldBackNotice(shown) {
  const { model } = shown;
  const held = [model, model.versions.reduce((a, b) => (b.version > a.version ? b : a), model)]
    .find(({ held_back: failed, version }) => failed && version > model.live);
  if (!held) return null;
  const notice = gateNotice(held);
  notice.append(el("a", { href: shown.route({ tab: "changes", against: held === model ? null : held.version }) }, "See the differences"));
  return notice;
}

function notLiveNotice(shown) {
  const { version, live, damage } = shown.model;
  if (shown.isLive || (live == null && damage.length)) return null;
  if (live == null) return el("p", { class: "notice warn" }, "No version of this model is being served. Make one live to serve it.");
  const toLive = el("a", { href: shown.liveRoute(), onclick: () => (toLive.href = shown.liveRoute()) }, `Show version ${live}`);
  return el("p", { class: "notice warn" }, `This page is of version ${version}, and version ${live} is being served. `, toLive);
}

function originCard({ model }) {
  const parts = [["Propagation", model.propagation], ["Options", model.options], ["Training", model.training]];
  return card("How it was made", parts.map(([part, record]) =>
    folded(part, facts(plainEntries(record)), Object.entries(record).map(search))));
}

function search([key, tried]) {
  if (!SEARCHES.includes(key) || !tried.length) return null;
  const rows = tried.map((one) => new Map(plainEntries(one)));
  const names = [...new Set(rows.flatMap((row) => [...row.keys()]))];
  const columns = names.map((name) => ({ title: name, kind: "whole", cell: (row) => row.get(name) }));
  return [el("h3", null, `${title(key)}, on the validation split`), longTable(title(key), columns, rows)];
}

/** Why a comparison says nothing of this model, if it was for another task. */
function otherTask(found, model) {
  if (found.task !== model.task) return `for ${found.task}`;
  const label = found.graph.options.label_column;
  if (label !== model.graph_options.label_column) return ["for the label column ", el("bdi", null, label)];
  // One that Hopline 0.1.0 stored doesn't say which scale it was on.
  if (found.log_target === model.options.log_target || model.metric !== "r2") return null;
  return "not known to be on this model's scale";
}

async function comparisonCard({ model }, { signal }) {
  const { graph, task, options } = model;
  const question = "Is the simple model enough?";
  const compare = jobButton("Compare models", { kind: "compare", name: graph, model: { task, log_target: options.log_target || undefined } });
  try {
    const found = await get(["graphs", graph, "comparison"], {}, signal);
    const other = otherTask(found, model);
    if (other) return card(question, muted("The newest comparison on this graph was of another task: it was ", other, "."), compare);
    const isOwnGraph = found.graph.version === model.graph_version;
    const note = `This was found on version ${found.graph.version} of the graph. This version of the model is on version ${model.graph_version}.`;
    return card(question, !isOwnGraph && muted(note), comparison(found));
  } catch (error) {
    if (error.status !== 404) return card(question, failure(error));
    return card(question, muted("No models have been compared on this graph."), compare);
  }
}

function versionsCard(shown) {
  const { name, live, versions } = shown.model;
  const outlet = el("div");
  const makeLive = ({ version }) => forWriters(el("button", {
    type: "button",
    "aria-label": `Make live: version ${version}`,
    onclick: guarded(outlet, () => shown.makeLive(version)),
  }, "Make live"));
  const open = ({ version }) =>
    (version === shown.model.version ? el("strong", null, `Version ${version}`) : link(`Version ${version}`, ["models", name], { version }));
  return card("Versions", outlet, longTable("Versions", [
    { title: "Version", cell: open, kind: "whole" },
    { title: "Type", kind: "whole wide", cell: (one) => one.type },
    { title: "Graph version", kind: "number wide", cell: (one) => one.graph_version },
    ...QUALITY,
    { title: "Served", kind: "number", cell: (one) => (one.version === live ? badge("live") : [one.held_back && badge("held back", "warn wide"), " ", makeLive(one)]) },
  ], versions.toSorted((a, b) => b.version - a.version)));
}
