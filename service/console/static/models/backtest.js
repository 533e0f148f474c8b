// The backtest: a model beside simple rules, period by period, and how its served answers fared.

import { axis, chart, timeAxis, timeOf } from "../base/chart.js";
import { bar, card, el, failure, longTable, muted, table } from "../base/dom.js";
import { count, figure, period, title } from "../base/format.js";
import { span } from "../base/question.js";
import { storedLeftOutCard } from "../graphs/left-out.js";
import { downloads } from "./downloads.js";
import { figuresOf } from "./metrics.js";

const RULES = new Map([
  ["constant", "The same answer for all"],
  ["last_period", "What happened in the last period"],
  ["last_4_periods", "The mean of the last four periods"],
  ["popular", "The most popular, for all"],
  ["own_past", "What each had before"],
]);
const KINDS = ["second", "third", "plain"];

export const hasBacktest = (model) => Boolean(model.question || model.metrics.test?.periods?.length);

export function backtestCards(shown) {
  const { model } = shown;
  const save = model.question && downloads([["Download the backtest", () => shown.download("export", { format: "csv", backtest: true }, "-backtest")]]);
  return Promise.all([periodsCard(model), baselinesCard(model, save), model.question && outcomesCard(model), leaksCard(shown)]);
}

export function baselinesCard({ metric, metrics: { test, baselines } }, actions) {
  if (!baselines) return null;
  const rows = [
    [el("strong", null, "The model"), test],
    ...Object.entries(test.entities ?? {}).map(([name, figures]) => [`The model, on ${name} entities`, figures]),
    ...Object.entries(baselines).map(([name, figures]) => [RULES.get(name) ?? title(name), figures]),
  ];
  const others = [...new Set(Object.values(baselines).flatMap(figuresOf))].filter((name) => name !== metric);
  const column = (kind) => (name) => ({ title: title(name), kind, cell: ([, figures]) => figure(figures[name]) });
  return card("Beside simple rules",
    muted("Each is measured on the same test split. The rules need no model."),
    table("Baselines", [
      { title: "Answer", kind: "name", cell: ([name]) => name },
      { title: "", kind: "chart short wide", cell: ([, figures]) => bar(Math.max(figures[metric], 0)) },
      column("number")(metric), ...others.map(column("number wide")),
    ], rows),
    actions);
}

/** Whether the quality lasts as the test split goes on. */
function periodsCard({ metric, metrics }) {
  const periods = metrics.test?.periods ?? [];
  if (!periods.length) return null;
  const rules = [...new Set(periods.flatMap(({ baselines }) => Object.keys(baselines ?? {})))];
  const lines = [
    { name: "The model", kind: "first", score: (one) => one[metric] },
    ...rules.map((rule, place) => ({ name: title(rule), kind: KINDS[place], score: (one) => one.baselines[rule] })),
  ];
  const series = lines.map(({ name, kind, score }) => ({
    name, kind,
    points: periods.filter((one) => score(one) != null).map((one) => ({ x: timeOf(one.from), y: score(one), note: `${period(one)}: ${figure(score(one))}` })),
  }));
  const scores = series.flatMap(({ points }) => points.map(({ y }) => y));
  const up = () => axis(title(metric), scores, (value) => value.toFixed(2), 0.01);
  return card("Quality by period",
    muted(`${title(metric)} in each period of the test split, which comes after all that the model learnt from.`),
    el("div", { class: "columns apart" },
      periods.length > 1 && scores.length > 0 && chart(`${title(metric)} by period`, timeAxis("Period", periods.map(({ from }) => from)), up(), series),
      longTable("Periods", [
        { title: "Period", kind: "when", cell: period },
        { title: "Examples", kind: "number wide", cell: ({ nodes }) => count(nodes) },
        ...lines.map(({ name, score }) => ({ title: name, kind: "number wraps", cell: (one) => figure(score(one)) })),
      ], periods, 8)));
}

function outcomesCard({ outcomes, metric, question }) {
  const about = `Once the ${span(question.horizon)} after a served answer are over, the next version measures it against what came true.`;
  return card("How past answers fared", muted(about, !outcomes.length && " None is that old yet."),
    outcomes.length > 0 && longTable("Past answers", [
      { title: "As of", kind: "when", cell: (one) => one.as_of },
      { title: "Version", kind: "number", cell: ({ version }) => version },
      { title: "Answers", kind: "number wide", cell: ({ figures }) => count(figures.nodes) },
      { title: "", kind: "chart wide", cell: ({ figures }) => bar(Math.max(figures[metric], 0)) },
      { title: title(metric), kind: "number", cell: ({ figures }) => figure(figures[metric]) },
    ], outcomes.toReversed(), 8));
}

async function leaksCard(shown) {
  const { name, requested } = shown.model;
  const job = { kind: "run", name, ...requested, model: { ...requested.model, name: undefined } };
  const none = (content) => card("Left out as leaks", content);
  return shown.graph().then((graph) => storedLeftOutCard(graph, job) ?? none(muted("No column was left out.")), (error) => none(failure(error)));
}
