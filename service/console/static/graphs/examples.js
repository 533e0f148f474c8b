// A question's examples: how many each cutoff has, and what their labels come to.

import { axis, chart, shareAxis, timeAxis, timeOf } from "../base/chart.js";
import { card, el, longTable, muted } from "../base/dom.js";
import { count, figure, percent, period, title } from "../base/format.js";

const SERIES = [["train", "first"], ["val", "third"], ["test", "second"]];
const MEANS = [
  { key: "share_true", name: "Share true", format: percent, up: (name, values) => shareAxis(name, Math.max(...values)) },
  { key: "mean", name: "Mean", format: figure, up: (name, values) => axis(name, [0, ...values], (value) => value.toLocaleString("en", { notation: "compact" })) },
];
const SIZES = { key: "examples", name: "Examples", format: count, up: MEANS[1].up };

export function examplesCard({ question: { sentence, cutoffs = [], admitted, as_of: asOf }, predict }, ...actions) {
  const mean = MEANS.find(({ key }) => cutoffs.some((one) => key in one));
  const column = ({ key, name, format }) => ({ title: name, kind: "number", cell: (one) => one[key] != null && format(one[key]) });
  return card("The examples",
    el("p", null, sentence),
    cutoffs.length > 0 && el("div", { class: "columns apart" },
      cutoffChart(cutoffs, mean ?? SIZES),
      longTable("Cutoffs", [
        { title: "Cutoff", kind: "when", cell: period },
        { title: "Split", kind: "wide", cell: ({ split }) => title(split) },
        ...[SIZES, mean].filter(Boolean).map(column),
      ], cutoffs.toReversed(), 7)),
    muted(`Today, as of ${asOf}, the question is asked of ${count(admitted)} ${predict}.`), actions);
}

function cutoffChart(cutoffs, { key, name, format, up }) {
  const known = cutoffs.filter((one) => one[key] != null);
  const series = SERIES.map(([split, kind]) => ({
    name: title(split), kind,
    points: known.filter((one) => one.split === split).map((one) => ({ x: timeOf(one.from), y: one[key], note: `${period(one)}: ${format(one[key])}` })),
  }));
  return chart(`${name}, at each cutoff`, timeAxis("Cutoff", known.map(({ from }) => from)), up(name, known.map((one) => one[key])), series);
}
