// Where to cut: what each threshold would flag, and how far the probabilities can be trusted.

import { chart, shareAxis } from "../base/chart.js";
import { card, el, facts, field, fill, folded, jobButton, muted, table } from "../base/dom.js";
import { count, percent, probability, title } from "../base/format.js";
import { importanceCard } from "./importance.js";

export function cutoffCards(shown) {
  const { model } = shown;
  // A threshold that was chosen on the test split would spoil that split's figures.
  const metrics = model.metrics.val;
  if (!metrics?.pr_curve) return [card("Where to cut", whyNoCurve(shown)), importanceCard(model)];
  return [
    card("Where to cut", curve(shown, metrics)),
    el("div", { class: "columns" }, calibrationCard(metrics), importanceCard(model)),
  ];
}

function trainingWith(shown, options) {
  const job = shown.trainingJob();
  return { ...job, model: { ...job.model, ...options } };
}

function whyNoCurve(shown) {
  const { classes, positive } = shown.model;
  if (positive != null) return muted("This version has no curve. Its validation split lacks positive or negative examples, or Hopline 0.1.0 made it.");
  const choice = el("select", { onchange: () => show() }, classes.map((value) => el("option", { value }, value)));
  const action = el("span");
  const show = () => fill(action, jobButton("Train with this class", trainingWith(shown, { positive: choice.value })));
  show();
  return [
    muted("A threshold is about one class, and this version was trained without naming one."),
    el("div", { class: "inline for-writers" }, field("Positive class", choice), action),
  ];
}

/** Where the version cuts now, as a point of its curve. Null if it flags no positive example. */
function presentCut({ threshold, classes }, metrics) {
  const { precision, recall, nodes } = metrics.per_class[metrics.positive_class];
  threshold ??= classes.length === 2 ? 0.5 : null;
  if (threshold == null || !precision) return null;
  return { threshold, precision, recall, flagged: Math.round((recall * nodes) / precision) };
}

function curve(shown, metrics) {
  const { model } = shown;
  const present = presentCut(model, metrics);
  const others = metrics.pr_curve.filter(({ flagged }) => flagged !== present?.flagged);
  const cuts = [...others, ...(present ? [present] : [])].sort((a, b) => a.threshold - b.threshold);
  const slider = el("input", { type: "range", max: cuts.length - 1, oninput: show });
  slider.value = present ? cuts.indexOf(present) : cuts.length >> 1;
  const [picture, outcome, action] = [el("div"), el("div"), el("p")];
  const examples = model.grouped ? "groups" : "nodes";
  const name = () => el("bdi", null, metrics.positive_class);

  function show() {
    const cut = cuts[slider.value];
    const from = `a probability of ${probability(cut.threshold)}`;
    slider.ariaValueText = `${from}, with a precision of ${percent(cut.precision)} and a recall of ${percent(cut.recall)}`;
    fill(picture, curveChart(cuts, present, cut, metrics));
    fill(outcome,
      el("p", { class: "notice good" }, `From ${from}, ${count(cut.flagged)} of the ${count(metrics.nodes)} validation ${examples} are flagged. `,
        `Of those, ${percent(cut.precision)} are `, name(), `, and they are ${percent(cut.recall)} of all that are.`),
      facts([
        ["Precision", percent(cut.precision)], ["Recall", percent(cut.recall)],
        [`Flagged at this rate, of all ${count(model.nodes)} ${examples}`, `about ${count(Math.round((model.nodes * cut.flagged) / metrics.nodes))}`],
      ]));
    fill(action, cut === present ? el("span", { class: "muted" }, "This is where the version cuts now.")
      : jobButton("Train with this threshold", trainingWith(shown, { threshold: Number(cut.threshold.toPrecision(6)) })));
  }
  show();
  const share = (key) => ({ title: title(key), kind: "number", cell: (cut) => percent(cut[key]) });
  return [
    el("div", { class: "columns apart" }, picture, el("div", null, field("Threshold", slider), outcome, action)),
    folded("Every threshold, as a table", table("Thresholds", [
      { title: "Threshold", cell: (cut) => probability(cut.threshold) },
      { title: "Flagged", kind: "number", cell: (cut) => count(cut.flagged) }, share("precision"), share("recall"),
    ], cuts.toReversed())),
  ];
}

function curveChart(cuts, present, chosen, metrics) {
  const point = ({ recall, precision }) => ({ x: recall, y: precision });
  const marked = (cut) => [{ ...point(cut), note: `From ${probability(cut.threshold)}` }];
  const chance = metrics.per_class[metrics.positive_class].nodes / metrics.nodes;
  return chart("The precision-recall curve of the validation split", shareAxis("Recall"), shareAxis("Precision"), [
    { name: "The model", kind: "first", points: cuts.map(point) },
    { name: "A guess", kind: "reference", points: [{ x: 0, y: chance }, { x: 1, y: chance }] },
    present && { name: "Now", kind: "plain", points: marked(present) },
    { name: "This threshold", kind: "second", points: marked(chosen) },
  ].filter(Boolean));
}

function calibrationCard({ calibration }) {
  const most = Math.max(...calibration.flatMap(({ predicted, observed }) => [predicted, observed]));
  const [across, up] = [shareAxis("Predicted", most), shareAxis("Observed", most)];
  const points = calibration.map(({ predicted, observed }) =>
    ({ x: predicted, y: observed, note: `${probability(predicted)} predicted, ${probability(observed)} observed` }));
  const share = (key) => ({ title: title(key), kind: "number", cell: (decile) => probability(decile[key]) });
  return card("Calibration",
    muted("Each dot is a tenth of the validation split. On the dashed line, a probability means what it says."),
    chart("The predicted and the observed share of positives, by decile", across, up, [
      { name: "The model", kind: "first", points },
      { name: "Perfect", kind: "reference", points: [0, up.ticks.at(-1)].map((end) => ({ x: end, y: end })) },
    ]),
    folded("The deciles, as a table", table("Deciles", [
      { title: "Examples", cell: ({ nodes }) => count(nodes) }, share("predicted"), share("observed"),
    ], calibration)));
}
