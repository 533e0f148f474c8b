// Who to act on: the nodes that a model ranks highest, and downloads of its predictions.

import { bar, card, el, failure, field, fill, muted, table } from "../base/dom.js";
import { count, figure, probability, shortTime } from "../base/format.js";
import { downloads } from "./downloads.js";

const SIZES = [25, 100, 1000];
const OF_A_PREDICTION = ["node", "label", "labels", "probability", "probabilities", "value"];

export const rankingTitle = (model) => (model.question ? "Today's list" : "Who to act on");

export async function rankingCard(shown, { query }) {
  const { classes, positive, grouped, question, graph_options: { tables, predict } } = shown.model;
  const select = (values, chosen, text) => el("select", { onchange: show },
    values.map((value) => el("option", { value, selected: String(value) === chosen }, text(value))));
  const label = select(classes, query.get("by") ?? positive, String);
  const size = select(SIZES, query.get("count"), count);
  const unlabelled = el("input", { type: "checkbox", checked: query.has("unlabelled"), onchange: show });
  const since = el("input", { type: "date", value: query.get("since"), onchange: show });
  const hasTimes = !question && Boolean(tables?.[predict]?.time_column || tables?.[predict]?.time_link);
  const filters = () => ({ count: size.value, unlabelled: unlabelled.checked || null, since: since.value || null });
  const asked = () => ({ ...filters(), label: label.value });
  const list = el("div");
  let latest;

  async function show(event) {
    if (event) history.replaceState(null, "", shown.amended({ ...filters(), by: label.value }));
    const mine = (latest = Symbol());
    list.ariaBusy = "true";
    const content = await shown.ask("top", asked()).then((found) => ranked(shown, found), failure);
    if (mine === latest) fill(list, content).ariaBusy = null;
  }
  await show();
  return card(question ? `Today's list, as of ${question.as_of}` : rankingTitle(shown.model),
    el("div", { class: "inline controls" },
      classes.length > 1 && field("Rank by", label), field("How many", size), hasTimes && field("From the day", since),
      !question && field(`Only ${grouped ? "groups" : "nodes"} with no label yet`, unlabelled)),
    downloads([
      ["Download this list", () => shown.download("top", { ...asked(), format: "csv" }, "-top")],
      ["All predictions, as CSV", () => shown.download("export", { format: "csv" })],
      ["All predictions, as Parquet", () => shown.download("export", { format: "parquet" })],
    ]),
    list);
}

function ranked(shown, { label, predictions }) {
  const { classes, grouped, threshold, positive, graph_options: { predict } } = shown.model;
  if (!predictions.length) return muted("These filters leave none.");
  const isValue = "value" in predictions[0];
  const score = (record) => (isValue ? [record.value].flat()[classes.indexOf(label)] : record.probabilities[label]);
  const largest = isValue ? Math.max(...predictions.map((record) => Math.abs(score(record)))) : 1;
  const ranks = new Map(predictions.map((record, place) => [record, place + 1]));
  const explanation = ({ node }) => el("a", { href: shown.amended({ node, label }) }, el("bdi", null, node));
  const given = (record) => record.labels ?? [record.label];
  const flagged = !isValue && predictions.filter((record) => given(record).includes(label)).length;
  const isCut = threshold != null && ("labels" in predictions[0] || label === positive);
  // A hand-made row comes with its links and its time, under their columns' names.
  const beside = Object.keys(predictions[0]).filter((key) => !OF_A_PREDICTION.includes(key));
  const besideText = (record) => el("small", { class: "narrow" }, beside.map((key) => shortTime(record[key])).filter(Boolean).join(" · "));
  return [
    el("p", { role: "status" }, isValue ? `These ${count(predictions.length)} have the highest values.` : [
      `The model labels ${count(flagged)} of these ${count(predictions.length)} as `, el("bdi", null, el("strong", null, label)),
      isCut ? `, which it does from a probability of ${probability(threshold)}.` : ".",
    ], " Choose one to see why."),
    table("Ranking", [
      { title: el("bdi", null, predict ?? (grouped ? "Group" : "Node")), cell: (record) => [explanation(record), beside.length > 0 && besideText(record)] },
      ...beside.map((key) => ({ title: el("bdi", null, key), kind: "whole wide", cell: (record) => shortTime(record[key]) })),
      { title: "Rank", kind: beside.length ? "number wide" : "number", cell: (record) => ranks.get(record) },
      { title: "", kind: "chart wide", cell: (record) => bar(score(record) / largest) },
      { title: isValue ? "Value" : "Probability", kind: "number", cell: (record) => (isValue ? figure : probability)(score(record)) },
      !isValue && { title: "Predicted", kind: beside.length ? "text wide" : "text", cell: (record) => given(record).join(", ") },
    ].filter(Boolean), predictions),
  ];
}
