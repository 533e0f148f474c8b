// A model's quality. Nothing here knows the tasks: it shows whichever figures a model has.

import { card, el, facts, longTable, muted, table } from "../base/dom.js";
import { count, figure, probability, title } from "../base/format.js";

const SPLITS = ["train", "val", "test"];
const OF_ALL_CLASSES = ["accuracy", "macro_f1"];
const LEFT_OUT = new Map([
  ["unlabelled", "have no label"], ["validation", "are used for validation"], ["fitted", "the weights have learnt from"],
  ["label_horizon", "are within the label horizon of a later split"],
]);
const LARGEST_MATRIX = 12;
const LONGEST_HEADING = 8;

export const figuresOf = (metrics) =>
  Object.keys(metrics).filter((name) => typeof metrics[name] === "number" && name !== "nodes" && name !== "score");

const nameIn = (model, name) => title(name !== "nodes" ? name : model.grouped ? "groups" : model.question ? "examples" : model.items != null ? "sources" : name);

const metricOf = (model) => model.metric ?? "accuracy";

/** The figure that a model was chosen by, on one split, with its name. */
export function headline(model, split) {
  const value = model.metrics[split]?.[metricOf(model)];
  return [value != null && el("small", { class: "metric" }, title(metricOf(model)), " "), figure(value)];
}

/** The split that says most, of those that the model has. */
const lastSplit = (model) => SPLITS.findLast((split) => model.metrics[split]);

export function headlines(model) {
  const split = lastSplit(model);
  if (!split) return muted("No labelled nodes were there to measure this version on.");
  const metrics = model.metrics[split];
  const tile = (name) => {
    const interval = metrics.intervals?.[name];
    const range = interval && el("small", { title: "The 95% interval" }, interval.map(figure).join(" to "));
    return [`${title(name)} · ${title(split).toLowerCase()}`, [figure(metrics[name]), " ", range]];
  };
  // With a threshold, the figures of the positive class say more than those that count every class alike.
  const isShown = (name) => name === metricOf(model) || !(metrics.pr_curve && metrics.precision != null && OF_ALL_CLASSES.includes(name));
  return facts([...figuresOf(metrics).filter(isShown).map(tile), [`${nameIn(model, "nodes")} · ${title(split).toLowerCase()}`, count(metrics.nodes)]], "tiles");
}

export function metricCards(model) {
  const split = lastSplit(model);
  if (!split) return null;
  const { per_class: classes, confusion_matrix: matrix, positive_class: positive } = model.metrics[split];
  const splits = SPLITS.filter((name) => model.metrics[name]);
  const names = [...new Set(splits.flatMap((name) => figuresOf(model.metrics[name])))];
  const shown = (metrics, name) => (name === "nodes" ? count(metrics[name]) : figure(metrics[name]));
  const on = `on the ${title(split).toLowerCase()} split`;
  const quality = card("Metrics",
    table("Metrics by split", [
      { title: "Metric", cell: (name) => nameIn(model, name) },
      ...splits.map((one) => ({ title: title(one), kind: "number", cell: (name) => shown(model.metrics[one], name) })),
    ], [...names, "nodes"]),
    splits.flatMap((one) => Object.entries(model.metrics[one].left_out ?? {}).map(([reason, size]) =>
      muted(`${title(one)} leaves out ${count(size)} that ${LEFT_OUT.get(reason) ?? `are ${reason}`}.`))),
    positive != null && muted("The positive class is ", el("bdi", null, positive), "."),
    model.threshold != null && muted(`${model.positive == null ? "A label" : "It"} is given from a probability of ${probability(model.threshold)}.`),
    model.metrics[split].first_fit && muted(`These are of the first fit. The model was then fitted again, to all ${count(model.training.refit_nodes)} labels.`),
    model.options.log_target && muted("These are on the log scale."),
    matrix && (matrix.labels.length <= LARGEST_MATRIX
      ? [el("h3", null, `Predicted classes, ${on}`), confusion(matrix)]
      : [el("h3", null, `The commonest mistakes, ${on}`), mistakes(matrix)]));
  return el("div", { class: "columns" }, quality, classes && card(`Each class, ${on}`, longTable("Classes", [
    { title: "Class", cell: ([name]) => name, sort: ([name]) => name },
    ...["nodes", "precision", "recall", "f1"].map((name) => ({
      title: nameIn(model, name), kind: name === "nodes" ? "number wide" : "number",
      cell: ([, one]) => shown(one, name), sort: ([, one]) => one[name],
    })),
  ], Object.entries(classes))));
}

/** The cells of a confusion matrix that is too large to read, but for its diagonal. */
function mistakes({ labels, counts }) {
  const pairs = counts.flatMap((cells, row) =>
    cells.flatMap((size, column) => (size && row !== column ? [[labels[row], labels[column], size]] : [])));
  if (!pairs.length) return muted("There are none.");
  return longTable("Mistakes", [
    { title: "True class", cell: ([name]) => name, sort: ([name]) => name },
    { title: "Predicted", kind: "text", cell: ([, name]) => name, sort: ([, name]) => name },
    { title: "Count", kind: "number", cell: ([, , size]) => count(size), sort: ([, , size]) => size },
  ], pairs.sort((a, b) => b[2] - a[2]), 6);
}

function confusion({ labels, counts }) {
  // Long names stand whole beside their rows, and the columns go by the rows' numbers.
  const numbered = labels.some((label) => label.length > LONGEST_HEADING);
  const rowName = (index) => el("th", { scope: "row" }, numbered && `${index + 1}. `, el("bdi", null, labels[index]));
  const columnName = (label, index) => el("th", { scope: "col", title: label }, numbered ? index + 1 : label);
  const row = (cells, index) => {
    const total = cells.reduce((sum, cell) => sum + cell, 0) || 1;
    return el("tr", null, rowName(index), cells.map((cell, column) => {
      const tone = `var(${column === index ? "--for" : "--against"}) ${(50 * Math.sqrt(cell / total)).toFixed(1)}%`;
      return el("td", { style: { background: `color-mix(in srgb, ${tone}, transparent)` } }, count(cell));
    }));
  };
  return el("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": "Confusion matrix" },
    el("table", { class: numbered ? "matrix numbered" : "matrix" },
      el("thead", null, el("tr", null, el("th", { scope: "col" }, "True class"), labels.map(columnName))),
      el("tbody", null, counts.map(row))));
}
