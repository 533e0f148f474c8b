// A model that ranks: a user's past beside the list, why each item is there, and the items like one.

import { bar, el, failure, fill, longTable, muted, table } from "../base/dom.js";
import { count, figure, shortTime, signed, title } from "../base/format.js";
import { downloads } from "./downloads.js";
import { idCard } from "./id-card.js";

const LISTED = 10;
const PAST = 100;
const REASONS = 3;

export const ranks = (model) => model.items != null;

const named = (id) => el("bdi", null, id);
const itemTitle = ({ model }) => (model.task === "links" ? "Node" : "Item");
// A question's own features stand as they are written.
const signal = (name) => (/^[a-z_]+$/.test(name) ? title(name) : named(name));
const subheading = (...text) => el("h3", { tabindex: -1 }, text);

export function recommendationCards(shown, view) {
  const [source, target] = shown.model.task === "links" ? ["node", "a node"] : ["user", "an item"];
  const item = (id) => el("button", { type: "button", class: "bare", title: "Show those like it", onclick: () => similar.open({ item: id }) }, named(id));
  const similar = idCard(shown, view, { title: `Those like ${target}`, label: itemTitle(shown), action: "Show those like it", keys: ["item"] },
    async ({ item: id }) => similarItems(shown, await shown.ask("similar", { node: id, count: LISTED }), item));
  const lists = idCard(shown, view, { title: `Look a ${source} up`, keys: ["node", "why"] }, (asked, open) => listOf(shown, asked, open, item));
  const everyList = ["CSV", "Parquet"].map((name) => [`All lists, as ${name}`, () => shown.download("export", { format: name.toLowerCase() })]);
  lists.node.append(...downloads(everyList));
  return [lists.node, similar.node];
}

function scoreColumns(items, name) {
  const largest = Math.max(...items.map(({ score }) => score));
  return [
    { title: "", kind: "chart short wide", cell: ({ score }) => bar(Math.max(score, 0) / largest) },
    { title: name, kind: "number", cell: ({ score }) => figure(score) },
  ];
}

const similarItems = (shown, { node, similar }, item) => [
  subheading("Like ", named(node)),
  similar.length ? table("Similar", [{ title: itemTitle(shown), cell: ({ id }) => item(id) }, ...scoreColumns(similar, "Similarity")], similar)
    : muted("No other has anything in common with it."),
];

async function listOf(shown, { node, why }, open, item) {
  const { recommendations: [{ items, fallback }], as_of: asOf } = await shown.ask("recommendations", { node, count: LISTED });
  const explain = (id) => shown.ask("explanation", { node, item: id });
  const [past, chosen] = fallback ? [] : await Promise.all([shown.ask("past", { node, count: PAST }), why != null && explain(why).then((found) => explanation(found, item), failure)]);
  const reasons = new Map(items.map(({ id }) => [id, el("span", { class: "muted" })]));
  const whyButton = (id) => el("button", { type: "button", class: "bare", "aria-label": `Why ${id}`, onclick: () => open({ node, why: id }) }, "Why");
  const list = table("Recommendations", [
    { title: itemTitle(shown), kind: "roomy", cell: ({ id }) => item(id) },
    ...scoreColumns(items, "Score"),
    !fallback && { title: "Because of", kind: "text", cell: ({ id }) => [reasons.get(id), " ", whyButton(id)] },
  ].filter(Boolean), items);
  if (!fallback) fillReasons(reasons, explain);
  return [
    el("div", { class: "answer" },
      el("div", null, el("h3", null, "The past of ", named(node)), fallback ? muted("This version doesn't know that id, so it gives the most popular.") : pastOf(shown, past, item)),
      el("div", null, subheading("The list for ", named(node)), el("p", { class: "muted source" }, shown.label(), asOf && ` · as of ${asOf}`), items.length ? list : muted("There is nothing left to list."))),
    chosen,
  ];
}

/** One at a time, so that a page takes no more of the server than a single explanation does. */
async function fillReasons(reasons, explain) {
  for (const [id, cell] of reasons) {
    const found = await explain(id).catch(() => null);
    if (!found || !cell.isConnected) return; // the button beside it says why
    const own = found.edges.filter(({ contribution }) => contribution > 0).slice(0, REASONS).map(({ target }) => target);
    fill(cell, own.length ? own.map((one, place) => [place > 0 && ", ", named(one)]) : signal(found.features[0].feature));
  }
}

function pastOf(shown, { edges, past }, item) {
  if (!edges) return muted("There is none.");
  return [
    el("p", { class: "muted source" }, edges > past.length ? `${count(past.length)} of ${count(edges)} edges` : `${count(edges)} in all`),
    longTable("Past", [
      { title: itemTitle(shown), cell: ({ id }) => item(id) },
      "weight" in past[0] && { title: "Weight", kind: "number", cell: ({ weight }) => figure(weight) },
      "time" in past[0] && { title: "Time", kind: "number", cell: ({ time }) => shortTime(time) },
    ].filter(Boolean), past, LISTED),
  ];
}

function explanation({ item: id, rank, score, bias, edges, features }, item) {
  function shares(label, name, rows) {
    const largest = Math.max(...rows.filter(({ isSum }) => !isSum).map(({ contribution }) => Math.abs(contribution)));
    return table(label, [
      { title: name, cell: (row) => row.name },
      { title: "", kind: "chart", cell: ({ isSum, contribution }) => !isSum && bar(contribution / largest, contribution < 0 ? "against" : "for") },
      { title: "Adds", kind: "number", cell: ({ contribution }) => signed(contribution) },
    ], rows);
  }
  const sums = [["Bias", bias], ["Score", score]].map(([name, contribution]) => ({ name: el("span", { class: "muted" }, name), contribution, isSum: true }));
  return [
    subheading("Why ", named(id), rank ? `, at rank ${rank}` : ""),
    el("div", { class: "columns apart" },
      edges.length ? shares("By edge", "From the past", edges.map(({ target, contribution }) => ({ name: item(target), contribution }))) : muted("Nothing in the past leads to it."),
      shares("By feature", "Signal", [...features.map(({ feature, contribution }) => ({ name: signal(feature), contribution })), ...sums])),
  ];
}
