// What a job that succeeded made. An entry that has no part of its own here is shown as it comes.

import { card, el, folded, json, linkButton, muted, warnings } from "../base/dom.js";
import { recordView, without } from "../base/record.js";
import { fileName } from "../forms/files.js";
import { analysis } from "../graphs/analysis.js";
import { comparison } from "../graphs/comparison.js";
import { report } from "../graphs/report.js";
import { gateNotice } from "../models/changes.js";
import { headlines } from "../models/metrics.js";

const OWN_PARTS = ["graph", "model", "preview", "checks", "warnings", "skipped", "reused", "live", "live_version", "held_back"];

export function result(made) {
  const { graph, model, preview } = made;
  // A model's features are a step on its way, and the graph's page lists them.
  const rest = without(made, model ? [...OWN_PARTS, "features"] : OWN_PARTS);
  return [
    made.models && card("Comparison", comparison(made)),
    made.sweep && [made.verdict && el("p", { class: "notice good" }, made.verdict.text), analysis(made)],
    preview && [muted("This is how the tables would be read. Nothing was stored."), report(preview)],
    card("Result",
      made.checks && gateNotice({ version: model.version, checks: made.checks }),
      model?.version && el("p", null, outcome(made)),
      model?.metrics && headlines(model),
      warnings([...new Set([...(graph?.report?.warnings ?? []), ...(made.warnings ?? []), ...(made.skipped ?? []).map(skipped)])]),
      !made.models && !made.sweep && recordView(rest),
      el("p", { class: "actions" },
        model?.version && linkButton("Open the model", ["models", model.name], { version: model.version }, "primary"),
        graph?.name && linkButton("Read the graph's report", ["graphs", graph.name], { version: graph.version })),
      folded("The result, as JSON", json(made))),
  ];
}

function outcome({ model: { version }, reused, live }) {
  if (reused) return `Version ${version} already had these changes.`;
  return live ? `Version ${version} went live.` : `Version ${version} was stored, and did not go live.`;
}

const skipped = (address) => `"${fileName(address)}" was given before, and was skipped. “Again” applies it once more.`;
