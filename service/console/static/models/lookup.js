// One node's prediction, and why the model gives it.

import { badge, bar, el, fill, longTable, muted, table } from "../base/dom.js";
import { count, figure, percent, probability, signed } from "../base/format.js";
import { worded } from "../base/wording.js";
import { idCard } from "./id-card.js";
import { neighbourhood } from "./neighbourhood.js";

const TOP = 20;
const LISTED = 8;
const LONGEST_ON_A_RING = 16;

export function lookupCard(shown, view) {
  const { question, grouped, graph_options: { predict } } = shown.model;
  const title = question ? `Look up one of the ${predict}` : `Look a ${grouped ? "group" : "node"} up`;
  return idCard(shown, view, { title, keys: ["node", "label"] }, (asked, open) => answer(shown, asked, open)).node;
}

/** The explanation, of `label` if that is given, may come later. */
async function answer(shown, { node, label }, open) {
  const { model } = shown;
  const explaining = shown.ask("explanation", { node, top: TOP, label }).catch((error) => ({ error }));
  const { predictions: [record], as_of: asOf } = await shown.ask("predictions", { node });
  const [left, right] = [el("div", null, outputs(record, model.classes)), el("div", null, muted("Explaining…"))];
  explaining.then((why) => {
    if (why.error) return fill(right, el("p", { class: "notice" }, `No explanation. ${worded(why.error.message)}`));
    const words = wording(model, why);
    const drawing = nodes(why, words, model.grouped, (other) => open({ node: other }));
    fill(left, outputs(record, model.classes, why.label, (other) => open({ node, label: other })), drawing && features(why, words));
    return fill(right, drawing ?? features(why, words));
  });
  const source = el("p", { class: "muted source" }, shown.label(), asOf && ` · as of ${asOf}`);
  return el("div", { class: "answer" }, el("div", null, verdict(record), source, thresholdNote(model), left), right);
}

/** Under a threshold, the answer need not be the likeliest class. */
const thresholdNote = ({ threshold, positive }) => threshold != null && muted(
  positive == null ? "A label" : el("strong", null, el("bdi", null, positive)), ` is given from a probability of ${probability(threshold)}, the model's threshold.`);

// A record's own fields say which task it is of.
const valuesOf = (record) => ("value" in record ? [record.value].flat() : null);

function verdict(record) {
  const values = valuesOf(record);
  const chosen = values ? (values.length === 1 ? values.map(figure) : []) : (record.labels ?? [record.label]);
  return el("h3", { class: "verdict", tabindex: -1 },
    el("bdi", null, record.node), " ", el("span", { class: "muted", "aria-hidden": "true" }, "→ "),
    chosen.map((text) => [badge(text, "live"), " "]),
    !chosen.length && el("span", { class: "muted" }, values ? `${count(values.length)} values` : "no label"));
}

/** Each class's probability, or each number of a vector. Choosing one has it explained. */
function outputs(record, names, explained, explain) {
  const choose = ([name]) => (!explain ? name : el("button", {
    type: "button", class: "bare", title: "Explain this one", "aria-pressed": String(name === explained),
    onclick: () => explain(name),
  }, name));
  const values = valuesOf(record);
  if (values) {
    return values.length > 1 && longTable("Values", [
      { title: "Output", cell: choose },
      { title: "Value", kind: "number", cell: ([, value]) => figure(value) },
    ], values.map((value, place) => [names[place], value]), 5);
  }
  return longTable("Probabilities", [
    { title: "Class", cell: choose, sort: ([name]) => name },
    { title: "", kind: "chart", cell: ([, chance]) => bar(chance) },
    { title: "Probability", kind: "number", cell: ([, chance]) => percent(chance), sort: ([, chance]) => chance },
  ], Object.entries(record.probabilities).sort((a, b) => b[1] - a[1]), 5);
}

/** What an explanation is of, and what its shares add up to. */
function wording(model, why) {
  const values = valuesOf(why.prediction);
  const total = !values ? "Logit" : model.options.log_target ? "log(1 + value)" : "Value";
  const subject = values?.length === 1 ? "this value" : why.label;
  return { total, heading: (by) => el("h3", null, "Why ", el("bdi", null, subject), `, ${by}`) };
}

/** The largest shares of the logit, and then all that it takes to add up to it. */
function shares(why, { total }, list, title, cell, limit) {
  const [shown, others] = [why[list].slice(0, limit), why[list].slice(limit)];
  const left = others.length + why.rest[list].count;
  const rest = others.reduce((sum, share) => sum + share.contribution, why.rest[list].contribution);
  const largest = Math.max(...shown.map(({ contribution }) => Math.abs(contribution)));
  const sums = [
    left > 0 && { sum: `${count(left)} more`, contribution: rest },
    { sum: "Bias", contribution: why.bias },
    { sum: el("strong", null, total), contribution: why.logit },
  ];
  return table(`By ${title.toLowerCase()}`, [
    { title, cell: (row) => (row.sum ? el("span", { class: "muted" }, row.sum) : cell(row)) },
    { title: "", kind: "chart", cell: (row) => !row.sum && bar(row.contribution / largest, row.contribution < 0 ? "against" : "for") },
    { title: "Adds", kind: "number", cell: (row) => signed(row.contribution) },
  ], [...shown, ...sums.filter(Boolean)]);
}

const features = (why, words) => [
  words.heading("by feature"),
  shares(why, words, "features", "Feature", (share) => share.feature, LISTED),
];

/** Null where only features have shares, and their names are too long to be told apart on a ring. */
function nodes(why, words, grouped, open) {
  if (!grouped && why.nodes.every(({ hop }) => hop === 0)) {
    // No other node has a share. A document's neighbours are its words, which are its features.
    if (why.features.some(({ feature }) => feature.length > LONGEST_ON_A_RING)) return null;
    const ring = why.features.map(({ feature, contribution }) => ({ node: feature, contribution }));
    return [words.heading("drawn"), neighbourhood({ ...why, nodes: ring }, false, () => null)];
  }
  // A group's members have no prediction to go to.
  const opener = ({ node, hop }) => (hop && !grouped ? () => open(node) : null);
  const name = (share) => (opener(share) ? el("button", { type: "button", class: "bare", onclick: opener(share) }, share.node) : share.node);
  const left = why.rest.nodes;
  return [
    words.heading("by node"),
    neighbourhood(why, grouped, opener),
    left.count > 0 && muted(`${count(left.count)} more nodes add ${signed(left.contribution)} together.`),
    el("details", null, el("summary", null, "As a table"), shares(why, words, "nodes", "Node", name, TOP)),
  ];
}
