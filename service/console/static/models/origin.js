// How a model was made, and whether a simpler one would do.

import { get } from "../base/api.js";
import { card, el, failure, folded, jobButton, muted } from "../base/dom.js";
import { recordView, without } from "../base/record.js";
import { comparison } from "../graphs/comparison.js";

export function originCard({ model }) {
  const parts = [["Propagation", model.propagation], ["Options", model.options], ["Training", without(model.training, ["importance"])]];
  return card("How it was made", parts.map(([part, record]) => folded(part, recordView(record),
    part === "Training" && muted("Whatever was tried was scored on the validation split."))));
}

/** Why a comparison says nothing of this model, if it was for another task. */
function otherTask(found, model) {
  if (found.task !== model.task) return `for ${found.task}`;
  const label = found.graph.options.label_column;
  if (label !== model.graph_options.label_column) return ["for the label column ", el("bdi", null, label)];
  // One that Hopline 0.1.0 stored doesn't say which scale it was on.
  if (found.log_target === model.options.log_target || model.metric !== "r2") return null;
  return "not known to be on this model's scale";
}

export async function comparisonCard({ model }, { signal }) {
  const { graph, task, options } = model;
  const question = "Is the simple model enough?";
  const compare = jobButton("Compare models", { kind: "compare", name: graph, graph_version: model.graph_version, model: { task, log_target: options.log_target || undefined } });
  try {
    const found = await get(["graphs", graph, "comparison"], {}, signal);
    const other = otherTask(found, model);
    if (other) return card(question, muted("The newest comparison on this graph was of another task: it was ", other, "."), compare);
    const isOwnGraph = found.graph.version === model.graph_version;
    const note = `This was found on version ${found.graph.version} of the graph. This version of the model is on version ${model.graph_version}.`;
    return card(question, !isOwnGraph && muted(note), comparison(found));
  } catch (error) {
    if (error.status !== 404) return card(question, failure(error));
    return card(question, muted("No models have been compared on this graph."), compare);
  }
}
