// Models: their quality, their versions, and the way in to a node's answer.

import { forWriters } from "../base/access.js";
import { get, watch } from "../base/api.js";
import { askButton, badge, card, damageNotices, el, guarded, heading, jobButton, link, longTable, nothingYet, table, warnings } from "../base/dom.js";
import { count, moment } from "../base/format.js";
import { sayBack } from "../base/question.js";
import { backtestCards, baselinesCard, hasBacktest } from "./backtest.js";
import { changesCards, gateNotice } from "./changes.js";
import { cutoffCards } from "./cutoff.js";
import { importanceCard } from "./importance.js";
import { lookupCard } from "./lookup.js";
import { headline, headlines, metricCards } from "./metrics.js";
import { comparisonCard, originCard } from "./origin.js";
import { rankingCard, rankingTitle } from "./ranking.js";
import { ranks, recommendationCards } from "./recommendations.js";
import { ShownVersion } from "./version.js";

const givesOneClass = (model) => model.positive != null || ["accuracy", "macro_f1"].includes(model.metric);

// The tabs of a model's page, and their cards. Each card is given the version on screen and the view.
const TABS = [
  {
    name: null,
    title: () => "Overview",
    cards: [
      heldBackNotice,
      ({ model }) => warnings(model.warnings),
      ({ model }) => headlines(model),
      (shown, view) => (ranks(shown.model) ? recommendationCards : lookupCard)(shown, view),
      ({ model }) => metricCards(model),
      ({ model }) => !hasBacktest(model) && baselinesCard(model),
      ({ model }) => importanceCard(model),
      (shown, view) => !ranks(shown.model) && comparisonCard(shown, view),
      versionsCard,
      originCard,
    ],
  },
  { name: "backtest", title: () => "Backtest", cards: [({ model }) => warnings(model.warnings), backtestCards], suits: hasBacktest },
  { name: "ranking", title: rankingTitle, cards: [(shown, view) => view.query.has("node") && lookupCard(shown, view), rankingCard], suits: (model) => !ranks(model) },
  { name: "cutoff", title: () => "Where to cut", cards: [cutoffCards], suits: givesOneClass },
  { name: "changes", title: () => "What changed", cards: [changesCards, versionsCard] },
];

const MARKED = ["held back", "rolled back"];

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
    { title: "Name", cell: (model) => [link(model.name, ["models", model.name]), " ", listMark(model)] },
    { title: "Type", kind: "whole", cell: (model) => model.type },
    { title: "Task", kind: "wide", cell: (model) => model.task },
    { title: "Nodes", kind: "number wide", cell: (model) => count(model.nodes) },
    { title: "Version", kind: "number wide", cell: (model) => model.version },
    ...QUALITY,
  ];
  return [
    heading("Models", "The live version of each.", askButton("primary"), jobButton("New job")),
    outage, damageNotices(damage),
    models.length ? el("div", { class: "card" }, table("Models", columns, models)) : nothingYet("models"),
  ];
}

function listMark({ live, newest }) {
  if (newest?.standing === "held back") return badge(`version ${newest.version} held back`, "warn");
  return live == null && badge("not live", "warn");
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
      !model.graph_options.documents && jobButton("Add a day's changes", shown.updateJob()), jobButton("Apply to new data", shown.job("apply")), jobButton("Train", shown.trainingJob())),
    outage, damageNotices(model.damage),
    model.question && el("p", { class: "question" }, sayBack(model.graph_options.predict, model.question)),
    el("nav", { class: "tabs", "aria-label": "Views of the model" }, tabs.map((one) =>
      el("a", { href: shown.route({ tab: one.name }), "aria-current": one === tab && "page" }, one.title(model)))),
    notLiveNotice(shown),
    await Promise.all(tab.cards.map((make) => make(shown, view))),
  ];
}

/** Of the version on screen, or else of the newest, unless that has since been promoted. */
function heldBackNotice(shown) {
  const { model } = shown;
  const newest = Math.max(...model.versions.map(({ version }) => version));
  const held = [model.version, newest].map((version) => shown.listed(version)).find((one) => one?.standing === "held back");
  if (!held) return null;
  const notice = gateNotice(held);
  notice.append(el("a", { href: shown.route({ tab: "changes", against: held.version === model.version ? null : held.version }) }, "See the differences"));
  return notice;
}

function notLiveNotice(shown) {
  const { version, live, damage } = shown.model;
  if (shown.isLive || (live == null && damage.length)) return null;
  if (live == null) return el("p", { class: "notice warn" }, "No version of this model is being served. Make one live to serve it.");
  const toLive = el("a", { href: shown.liveRoute(), onclick: () => (toLive.href = shown.liveRoute()) }, `Show version ${live}`);
  return el("p", { class: "notice warn" }, `This page is of version ${version}, and version ${live} is being served. `, toLive);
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
    { title: "Version", cell: (one) => [open(one), " ", MARKED.includes(one.standing) && badge(one.standing, "warn")] },
    { title: "Type", kind: "whole wide", cell: (one) => one.type },
    { title: "Graph version", kind: "number wide", cell: (one) => one.graph_version },
    ...QUALITY,
    { title: "Served", kind: "number", cell: (one) => (one.version === live ? badge("live") : makeLive(one)) },
  ], versions.toSorted((a, b) => b.version - a.version)));
}
