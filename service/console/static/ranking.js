// Who to act on: the nodes that a model ranks highest, and downloads of its predictions.

import { bar, card, el, failure, field, fill, guarded, muted, table } from "./dom.js";
import { count, figure, probability } from "./format.js";

const SIZES = [25, 100, 1000];

export async function rankingCard(shown, { query }) {
  const { classes, positive, grouped } = shown.model;
  const select = (values, chosen, text) => el("select", { onchange: show },
    values.map((value) => el("option", { value, selected: String(value) === chosen }, text(value))));
  const label = select(classes, query.get("by") ?? positive, String);
  const size = select(SIZES, query.get("count"), count);
  const unlabelled = el("input", { type: "checkbox", checked: query.has("unlabelled"), onchange: show });
  const asked = () => ({ label: label.value, count: size.value, unlabelled: unlabelled.checked || null });
  const route = (more) => shown.route({ tab: "ranking", ...asked(), by: label.value, label: null, ...more });
  const list = el("div");
  let latest;

  // The address follows along, so that an explanation opens above the same list.
  async function show(event) {
    if (event) history.replaceState(null, "", route());
    const mine = (latest = Symbol());
    list.ariaBusy = "true";
    const content = await shown.ask("top", asked()).then((found) => ranked(shown.model, found, route), failure);
    if (mine === latest) fill(list, content).ariaBusy = null;
  }
  await show();
  return card("Who to act on",
    el("div", { class: "inline controls" },
      classes.length > 1 && field("Rank by", label), field("How many", size),
      field(`Only ${grouped ? "groups" : "nodes"} with no label yet`, unlabelled)),
    downloads(shown, asked), list);
}

function ranked({ classes, grouped, threshold, positive }, { label, predictions }, route) {
  if (!predictions.length) return muted(`Every ${grouped ? "group" : "node"} has a label.`);
  const isValue = "value" in predictions[0];
  const score = (record) => (isValue ? [record.value].flat()[classes.indexOf(label)] : record.probabilities[label]);
  const largest = isValue ? Math.max(...predictions.map((record) => Math.abs(score(record)))) : 1;
  const ranks = new Map(predictions.map((record, place) => [record, place + 1]));
  const explanation = ({ node }) => el("a", { href: route({ node, label }) }, el("bdi", null, node));
  const given = (record) => record.labels ?? [record.label];
  const flagged = !isValue && predictions.filter((record) => given(record).includes(label)).length;
  const isCut = threshold != null && ("labels" in predictions[0] || label === positive);
  return [
    el("p", { role: "status" }, isValue ? `These ${count(predictions.length)} have the highest values.` : [
      `The model labels ${count(flagged)} of these ${count(predictions.length)} as `, el("bdi", null, el("strong", null, label)),
      isCut ? `, which it does from a probability of ${probability(threshold)}.` : ".",
    ], " Choose one to see why."),
    table("Ranking", [
      { title: grouped ? "Group" : "Node", cell: explanation },
      { title: "Rank", kind: "number", cell: (record) => ranks.get(record) },
      { title: "", kind: "chart wide", cell: (record) => bar(score(record) / largest) },
      { title: isValue ? "Value" : "Probability", kind: "number", cell: (record) => (isValue ? figure : probability)(score(record)) },
      !isValue && { title: "Predicted", kind: "text", cell: (record) => given(record).join(", ") },
    ].filter(Boolean), predictions),
  ];
}

function downloads(shown, asked) {
  const outlet = el("div");
  const button = (text, save) => el("button", {
    type: "button",
    onclick: guarded(outlet, async () => {
      fill(outlet, el("p", { class: "muted", role: "status" }, "Downloading…"));
      await save();
      fill(outlet);
    }),
  }, text);
  return [
    el("p", { class: "actions" },
      button("Download this list", () => shown.download("top", { ...asked(), format: "csv" })),
      button("All predictions, as CSV", () => shown.download("export", { format: "csv" })),
      button("All predictions, as Parquet", () => shown.download("export", { format: "parquet" }))),
    outlet,
  ];
}
