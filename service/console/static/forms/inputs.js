// The part of a job's form that says which files it reads.

import { card, el, fill, folded } from "../base/dom.js";
import { optionField } from "./controls.js";
import { FILES, isOwnFile } from "./files.js";
import { filePicker } from "./picker.js";

const LINKED = ["graph.predict", "graph.tables"];
const BY_TABLE = ["rows", "remove_rows"];

// The ways to give the input. Each has the paths that it sends, and makes the controls for them.
const UPLOADS = [
  { name: "Two tables", paths: ["graph.edges", "graph.nodes"], make: pickers },
  { name: "Documents", paths: ["graph.documents"], make: pickers },
  { name: "A day's changes", paths: ["edges", "nodes", "remove_edges", "remove_nodes"], make: pickers },
];
const TYPED = { name: "Files on the server", make: (state, options) => ({ node: grid(options.map((one) => optionField(state, one))) }) };

const listed = (value) => [value ?? []].flat();
const grid = (nodes) => el("div", { class: "fields" }, nodes);

export const namesFiles = ({ path }) => FILES.has(path) || ["graph.dataset", ...LINKED, ...BY_TABLE].includes(path);

/** A job for a stored `model` reads what that was trained on. `linked` is the form for new tables. */
function sourcesFor(model, linked) {
  const tables = Object.keys(model?.graph_options.tables ?? {});
  if (!tables.length) {
    const uploads = model?.graph_options.documents ? UPLOADS.toReversed() : UPLOADS;
    return [...uploads, { name: "Linked tables", paths: model ? [] : LINKED, make: () => linked }, { ...TYPED, paths: [...FILES.keys(), "graph.dataset"] }];
  }
  return [
    { name: "A day's changes", paths: BY_TABLE, make: (state) => dayPickers(state, tables) },
    { name: "Linked tables", paths: ["graph.tables"], make: (state) => tablePickers(state, tables) },
    { ...TYPED, paths: ["graph.tables", ...BY_TABLE] },
  ];
}

/** The card for those `options` that name files. Only the source that is picked is sent. */
export function inputPart(state, options, model, linked) {
  const own = ({ paths }) => options.filter(({ path }) => paths.includes(path));
  const offered = sourcesFor(model, linked).filter((source) => own(source).length);
  const holdsInput = (source) => own(source).flatMap(({ path }) => listed(state.get(path)))
    .some((value) => source.make !== pickers || isOwnFile(value));
  const first = offered.find(({ name }) => name === state.get("source")) ?? offered.find(holdsInput) ?? offered[0];
  const box = el("div");
  let paths, controls;

  function show(source) {
    paths = own(source).map(({ path }) => path);
    fill(box, (controls = source.make(state, own(source))).node);
  }
  const radios = offered.map((source) => el("label", null,
    el("input", { type: "radio", name: "source", checked: source === first, onchange: () => (state.set("source", source.name), show(source)) }),
    source.name));
  show(first);
  return {
    node: card("Input", el("div", { class: "choice", role: "radiogroup", "aria-label": "Source" }, radios), box),
    paths: () => paths,
    check: () => controls.check?.(),
  };
}

function pickers(state, options) {
  return {
    node: grid(options.map(({ path }) => {
      const about = FILES.get(path);
      const write = (held) => state.set(path, about.many && held.length ? held : held[0]);
      return filePicker({ path, ...about }, () => listed(state.get(path)), write);
    })),
  };
}

/** A picker for each table, and for any other that the option at `path` has a file for. */
function byTable(state, path, tables, about, [unwrap, wrap] = [String, String]) {
  function held() {
    const value = state.get(path) ?? {}; // what is typed comes as lines of TABLE=PATH
    return new Map(Array.isArray(value) ? value.map((line) => line.split(/=(.*)/)) : Object.entries(value));
  }
  return grid([...new Set([...tables, ...held().keys()])].map((table) => {
    function write([address]) {
      const all = held();
      if (address) all.set(table, wrap(address, all.get(table)));
      else all.delete(table);
      state.set(path, all.size ? Object.fromEntries(all) : undefined);
    }
    return filePicker({ path: `${path}.${table}`, ...about(table) }, () => listed(held().get(table)).map(unwrap), write);
  }));
}

function dayPickers(state, tables) {
  const added = byTable(state, "rows", tables, (table) => ({ label: `New rows of ${table}`, hint: "A row replaces the one with its id." }));
  const removed = byTable(state, "remove_rows", tables, (table) => ({ label: `Rows to remove from ${table}`, hint: "Their ids." }));
  return { node: [added, Object.assign(folded("Rows to remove", removed), { open: Boolean(state.get("remove_rows")) })] };
}

function tablePickers(state, tables) {
  const about = (table) => ({ label: `All rows of ${table}`, hint: "It is read as the model's own was.", needed: true });
  return { node: byTable(state, "graph.tables", tables, about, [(spec) => spec.path ?? spec, (path, spec) => (spec?.path ? { ...spec, path } : { path })]) };
}
