// What changed: the version on screen beside another, why one was held back, and which to serve.

import { forWriters } from "../base/access.js";
import { axis, chart } from "../base/chart.js";
import { badge, bar, card, el, facts, failure, field, fill, guarded, link, longTable, muted, table, warnings } from "../base/dom.js";
import { count, figure, moment, percent, probability, title } from "../base/format.js";
import { worded } from "../base/wording.js";
import { headline } from "./metrics.js";

export function changesCards(shown, { query }) {
  const { model } = shown;
  const others = model.versions.filter(({ version }) => version !== model.version).sort((a, b) => b.version - a.version);
  if (!others.length) return card("What changed", muted("This is the only version. Train, apply or update the model to make another."));
  const likely = [Number(query.get("against")), model.live, Math.max(others[0].version, model.version), model.previous];
  const first = likely.find((number) => others.some(({ version }) => version === number)) ?? others[0].version;
  const choice = el("select", { onchange: show }, others.map(({ version }) =>
    el("option", { value: version, selected: version === first }, `Version ${version}${version === model.live ? " (live)" : ""}`)));
  const [pair, differences] = [el("div"), el("div")];

  function show(event) {
    if (event) history.replaceState(null, "", shown.amended({ against: choice.value }));
    const [old, next] = [shown.listed(model.version) ?? model, others[choice.selectedIndex]].sort((a, b) => a.version - b.version);
    // A slow answer fills a box that a later choice has taken off the page.
    const found = el("div", null, muted("Comparing…"));
    fill(pair, [old, next].filter(({ standing }) => standing === "held back").map(gateNotice), sideBySide(shown, old, next));
    fill(differences, found);
    shown.diff(old.version, next.version).then(diffCards, failure).then((content) => fill(found, content));
  }
  show();
  return [
    card("What changed", el("div", { class: "inline controls" }, field(`Set version ${model.version} against`, choice)), pair),
    differences, qualityCard(model),
  ];
}

/** The gates that a version failed, if it failed any. */
export function gateNotice({ version, checks }) {
  const failed = checks.filter(({ passed }) => !passed);
  return failed.length > 0 && el("div", { class: "notice warn" }, el("strong", null, version ? `Version ${version} was held back.` : "It was held back, so nothing was published."),
    el("ul", null, failed.map(({ name, limit, detail }) => el("li", null, worded(detail), /^(max|min)_/.test(name) && ` “${title(name)}” is ${limit}.`))));
}

function sideBySide(shown, ...pair) {
  const { live, name } = shown.model;
  const outlet = el("div");
  const serve = ({ version }) => {
    const verb = version < live ? "Roll back" : "Promote";
    const onclick = guarded(outlet, () => shown.makeLive(version));
    return forWriters(el("button", { type: "button", "aria-label": `${verb}: version ${version}`, onclick }, verb));
  };
  const rows = [
    ["Served", (one) => (one.version === live ? badge("live") : serve(one))],
    ["Made", (one) => moment(one.created)],
    ["Model", (one) => one.type],
    ["Weights of", (one) => `version ${one.training.weights_of ?? one.version}`],
    ["Graph", (one) => link(`version ${one.graph_version}`, ["graphs", one.graph], { version: one.graph_version })],
    ["Validation", (one) => headline(one, "val")],
    ["Test", (one) => headline(one, "test")],
    pair.some(({ threshold }) => threshold != null) && ["Threshold", ({ threshold }) => (threshold == null ? "none" : probability(threshold))],
  ];
  return [outlet, table("The two versions", [
    { title: el("span", { class: "unseen" }, "Property"), kind: "muted", cell: ([property]) => property },
    ...pair.map((one) => ({ title: link(`Version ${one.version}`, ["models", name], { version: one.version }), cell: ([, of]) => of(one) })),
  ], rows.filter(Boolean))];
}

const fromTo = (before, after, format) => (format(before) === format(after) ? format(after) : `${format(before)} → ${format(after)}`);

function diffCards({ old, new: next, nodes, edges, flips, columns, new_rows: newRows, labels, scores, warnings: messages }) {
  const tile = (size) => [count(size.new), " ", el("small", null,
    size.added == null ? `from ${count(size.old)}` : `${count(size.added)} added, ${count(size.removed)} removed`)];
  const most = Math.max(0.25, ...columns.map(({ drift }) => drift));
  return [
    newRows.length > 0 && newRowsCard(next, newRows),
    facts([["Predictions that flipped", percent(flips)], ["Nodes", tile(nodes)], ["Edges", tile(edges)]], "tiles"),
    warnings(messages),
    el("div", { class: "columns" },
      columns.length > 0 && card("Drift by column, over all rows",
        longTable("Drift", [
          { title: "Column", cell: ({ name }) => el("bdi", null, name), sort: ({ name }) => name },
          { title: "", kind: "chart short wide", cell: ({ drift }) => bar(drift / most) },
          { title: "Drift", kind: "number", cell: ({ drift }) => drift.toFixed(3), sort: ({ drift }) => drift },
          { title: "Missing", kind: "number", cell: (one) => fromTo(one.missing_before, one.missing, percent), sort: (one) => one.missing },
        ], columns.toSorted((a, b) => b.drift - a.drift), 8),
        muted("Drift is the population stability index. From 0.25 up, a shift is a large one.", newRows.length > 0 && " A day's rows hardly move it.")),
      (scores || labels.length > 0) && card("Predictions",
        labels.length > 0 && longTable("Predicted labels", [
          { title: "Label", cell: ({ label }) => el("bdi", null, label) },
          { title: `Version ${old}`, kind: "number", cell: (one) => percent(one.old) },
          { title: `Version ${next}`, kind: "number", cell: (one) => percent(one.new) },
        ], labels, 8),
        scores && facts([[`Mean ${scores.of}`, fromTo(scores.old.mean, scores.new.mean, figure)], ["Its drift", scores.drift.toFixed(3)]]))),
  ];
}

/** What the gates saw of the rows that a version brought, with the broken columns first. */
function newRowsCard(version, columns) {
  const day = (days) => new Date(days * 86_400_000).toISOString().slice(0, 10);
  const median = (one) => fromTo(one.median_before, one.median, (value) =>
    (value == null ? "none" : ["date", "time"].includes(one.type) ? day(value) : figure(value)));
  return card(`The rows that version ${version} brought`, muted("Each figure is that of the rows before them, and then their own."), longTable("New rows", [
    { title: "Column", cell: ({ name, fault }) => [el("bdi", null, name), " ", fault && [badge("broken", "warn"), el("small", { class: "fault" }, fault)]], sort: ({ name }) => name },
    { title: "In", kind: "wide", cell: ({ rows, of }) => `${count(rows)} ${of}` },
    { title: "Missing", kind: "number", cell: (one) => fromTo(one.missing_before, one.missing, percent), sort: (one) => one.missing },
    { title: "Unseen", kind: "number wide", cell: (one) => fromTo(one.unseen_before, one.unseen, percent), sort: (one) => one.unseen },
    { title: "Median", kind: "number wide", cell: median },
  ], columns.toSorted((a, b) => !a.fault - !b.fault), 8));
}

/** Only the versions that were measured as this one was can stand on one axis with it. */
function qualityCard({ versions, metric, task, positive, options }) {
  const alike = versions.filter((one) => one.task === task && one.options.log_target === options.log_target
    && (metric !== "pr_auc" || one.positive === positive));
  const series = [["val", "first"], ["test", "second"]].map(([split, kind]) => ({
    name: title(split), kind,
    points: alike.filter((one) => one.metrics[split]?.[metric] != null).map(({ version, metrics, standing }) => ({
      x: version, y: metrics[split][metric], kind: standing === "held back" && "hollow",
      note: `Version ${version}: ${figure(metrics[split][metric])}, ${standing}`,
    })),
  })).filter(({ points }) => points.length);
  const points = series.flatMap((one) => one.points);
  if (new Set(points.map(({ x }) => x)).size < 2) return null;
  const across = axis("Version", points.map(({ x }) => x), String, 1);
  const up = axis(title(metric), points.map(({ y }) => y), (value) => value.toFixed(2), 0.01);
  return card("Quality over versions", chart(`${title(metric)} of each version`, across, up, series),
    points.some(({ kind }) => kind) && muted("A hollow dot is a version that is held back."));
}
