// What a job has no default for, and must be told.

import { card, el, fill, muted } from "../base/dom.js";
import { moment } from "../base/format.js";

function radios(state, path, label, choices) {
  return el("fieldset", { class: "choice", "aria-label": label, "data-path": path }, choices.map(([value, text]) => el("label", null,
    el("input", { type: "radio", name: path, required: true, checked: state.get(path) === value, onchange: () => state.set(path, value) }), text)));
}

/** Asked of a job that would replace one of the `models` that are being served. */
export function livePart(state, models, target) {
  const situation = muted();
  const choice = radios(state, "live", "Go live?", [[true, "Serve the new version at once"], [false, "Store it, and decide later"]]);
  const node = card("Go live?", situation, choice);
  function show() {
    const model = models.find(({ name }) => name === target());
    node.hidden = choice.disabled = !model && state.get("live") === undefined;
    fill(situation, model?.live && `Version ${model.live} of ${model.name} is being served.`);
  }
  state.watch("", show);
  show();
  return { node, paths: () => ["live"] };
}

/** Asked of an update where an earlier one isn't served, so that no day's rows are lost in silence. */
export function basePart(state, { versions, live }) {
  const unserved = versions.filter(({ version, update_of: base }) => base != null && version > (live ?? 0));
  if (!unserved.length) return null;
  const choices = versions.filter((one) => unserved.includes(one) || [live, state.get("version")].includes(one.version))
    .map(({ version, standing, created }) => [version, `Version ${version}, ${standing}, of ${moment(created)}`]);
  const title = "Build on which version?";
  const node = card(title,
    muted("A day's changes were added that are not being served. Building on an earlier version leaves their rows out."),
    radios(state, "version", title, choices));
  return { node, paths: () => ["version"] };
}
