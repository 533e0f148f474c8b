// The form for linked tables: their files, a drawing of their links, and an editor for each.

import { el, field, fill, folded, warnings } from "../base/dom.js";
import { count } from "../base/format.js";
import { notePlace } from "../base/place.js";
import { tableMap } from "../base/table-map.js";
import { labelOf } from "../base/wording.js";
import { bound, choiceControl, optionField } from "./controls.js";
import { SUGGESTION, TABLES, finder, tablesOf } from "./suggesting.js";
import { tableEditor } from "./table-editor.js";

/** `options` are those of a `run`. Where the form `asks` a question, that names the predicted table. */
export function linkedForm(state, { options, server, asks }) {
  const [picture, editors] = [el("div"), el("div")];
  const { node, check } = finder(state, server, asks);
  const known = (name) => state.get(SUGGESTION)?.tables.find((one) => one.name === name);
  const predict = choiceControl(() => [[undefined, ""], ...Object.keys(tablesOf(state)).map((name) => [name, name])]);
  const predictField = el("div", { class: "fields" },
    field("Table to predict", bound(state, "graph.predict", predict), "Its rows get the predictions, and it has the labels."));
  let edited;

  function save(tables) {
    state.set(TABLES, (edited = tables));
  }

  function showEditors() {
    const [tables, restorePlace] = [structuredClone(tablesOf(state)), notePlace(editors)];
    const leaveOut = (name) => state.set(TABLES, Object.fromEntries(Object.entries(tables).filter(([other]) => other !== name)));
    const doubts = state.get(SUGGESTION)?.doubts.filter(({ table, option }) => (table ? table in tables : !asks || option !== "predict"));
    fill(editors,
      warnings(doubts?.map(({ table, option, message }) => `${table ? `${table} · ` : ""}${labelOf(option)}: ${message}`)),
      Object.keys(tables).map((name) => tableEditor(name, tables, known(name), { save: () => save(tables), leaveOut })));
    predict.show(state.get("graph.predict"));
    restorePlace();
  }

  function draw() {
    const [tables, predicted] = [tablesOf(state), state.get("graph.predict")];
    const links = Object.entries(tables).flatMap(([table, spec]) =>
      Object.entries(spec.links ?? {}).map(([column, to]) => ({ table, column, to: String(to) })));
    const rows = (name) => (known(name)?.path === tables[name]?.path ? known(name)?.rows : null);
    const boxes = [...new Set([...Object.keys(tables), ...links.map(({ to }) => to)])].map((name) =>
      ({ name, implied: !Object.hasOwn(tables, name), note: rows(name) != null && `${count(rows(name))} rows` }));
    fill(picture, boxes.length > 0 && tableMap(boxes, links, predicted));
    predictField.hidden = asks || !boxes.length;
    for (const one of editors.querySelectorAll("[data-labels-of]")) {
      const name = one.dataset.labelsOf;
      one.hidden = (asks || name !== predicted) && !tables[name]?.label_column;
    }
  }

  state.watch(TABLES, () => state.get(TABLES) === edited || showEditors());
  state.watch("graph.", draw);
  showEditors();
  draw();
  const raw = options.filter(({ path }) => path === TABLES).map((option) => optionField(state, option));
  return { check, node: [node, picture, predictField, editors, folded("Every option of the tables, as JSON", raw)] };
}
