// From files to linked tables. The server suggests their ids, links and times, and whatever has been
// changed by hand stays.

import { call } from "../base/api.js";
import { el, field, fill, guarded } from "../base/dom.js";
import { textControl } from "./controls.js";
import { showFault } from "./faults.js";
import { fileName } from "./files.js";
import { filePicker } from "./picker.js";
import { withUploads } from "./sending.js";
import { isSame, valueAt } from "./state.js";

export const TABLES = "graph.tables";
// The server's last answer, with the tables' columns and its doubts. No job has this path.
export const SUGGESTION = "suggestion";
const SUGGEST = "Suggest ids, links and times";

const isRecord = (value) => value?.constructor === Object;
const mapValues = (record, make) => Object.fromEntries(Object.entries(record).map(([key, value]) => [key, make(value, key)]));
const pathsOf = (tables) => mapValues(tables, ({ path }) => path);
const stem = (address) => fileName(address).replace(/(\.[^.]+)?(\.gz)?$/, "");

/** The JSON may be anything while it is being typed. */
export function tablesOf(state) {
  const given = state.get(TABLES);
  return isRecord(given) && Object.values(given).every(isRecord) ? given : {};
}

/** `server` has what jobs may read, and `reading`: the options that a suggestion takes. */
export function finder(state, server, asks) {
  const [folder, outlet] = [textControl({ list: "databases" }).input, el("div")];
  const picker = el("div");
  let waiting = []; // files that are no table yet
  let last = {};

  function hold(addresses) {
    const tables = structuredClone(tablesOf(state));
    waiting = placeFiles(addresses, tables);
    if (waiting.length < addresses.length) state.set(TABLES, tables);
  }
  const about = { label: "Table files", hint: "One for each table, as CSV, Parquet or JSON. A file with a table's name replaces its file.", many: true };
  const showPicker = () => fill(picker, filePicker(about, () => waiting, hold));
  const isNewFolder = () => folder.value && folder.value !== last.typed;

  /** While the files are those of the last suggestion, so is the source: a database declares keys. */
  function source() {
    const paths = pathsOf(tablesOf(state));
    if (isNewFolder()) return { folder: folder.value };
    if (!waiting.length && isSame(paths, last.paths)) return last.source;
    if (Object.keys(paths).length) return { uploads: { ...paths, ...Object.fromEntries(waiting.map((one) => [stem(one), one])) } };
    if (!waiting.length) throw new Error("Choose the tables' files, or name their folder.");
    return { uploads: waiting };
  }

  const suggest = guarded(outlet, async () => {
    const [from, paths, typed, taken] = [source(), pathsOf(tablesOf(state)), folder.value, isNewFolder() ? [] : waiting];
    const json = { ...(await withUploads(from)), ...readingOptions(state, server), ask: asks || Boolean(state.get("question.target")) };
    fill(outlet, el("p", { class: "muted", role: "status" }, "Reading the tables…"));
    try {
      const found = await call("POST", ["configs"], { json });
      last = { source: from, typed, paths: pathsOf(found.config.graph.tables) };
      waiting = waiting.filter((one) => !taken.includes(one));
      takeSuggestion(state, found, paths);
    } catch (error) {
      return showFault(outlet, { detail: error.message, fields: error.fields?.map((name) => `graph.${name}`) });
    }
    showPicker();
    return fill(outlet);
  });
  folder.addEventListener("keydown", (event) => event.key === "Enter" && suggest(event));

  /** Nothing that the form shows may go unread. */
  function check() {
    if (isNewFolder()) throw new Error(`Nothing has been read from ${folder.value} yet. Press “${SUGGEST}”, or empty that field.`);
    if (waiting.length) throw new Error(`No table reads ${waiting.map(fileName).join(", ")} yet. Press “${SUGGEST}” to add one, or choose the file under the table that it replaces.`);
    if (!Object.keys(tablesOf(state)).length) throw new Error(`Choose the tables' files, and press “${SUGGEST}”.`);
  }

  const places = [server.folders && "A folder, or a SQLite or DuckDB file, under the server's data root.", server.databases.length > 0 && `It may read ${server.databases.join(", ")}.`];
  const node = [
    el("div", { class: "fields" }, showPicker(),
      places.some(Boolean) && field("Or a folder or a database", folder, places.filter(Boolean).join(" ")),
      el("datalist", { id: "databases" }, server.databases.map((value) => el("option", { value })))),
    outlet,
    el("p", null, el("button", { type: "button", onclick: suggest }, SUGGEST)),
  ];
  return { node, check };
}

/** Gives each file to the table whose file or name it has, but for a date or a number. Gives the rest. */
function placeFiles(addresses, tables) {
  const bare = (name) => name.toLowerCase().replace(/([\W_]+v?\d+)+\)?$/, "");
  const free = new Set(Object.keys(tables));
  return addresses.filter((address) => {
    const fitting = (spell) => [...free].filter((name) => [name, stem(tables[name].path).split("/").at(-1)].map(spell).includes(spell(stem(address))));
    const [name] = [fitting(String), fitting(bare)].find((names) => names.length === 1) ?? [];
    if (name !== undefined) tables[name].path = address;
    return !free.delete(name);
  });
}

const isByHand = (state, path) => !isSame(state.get(path), valueAt(state.get(SUGGESTION)?.config, path));

function readingOptions(state, { reading }) {
  const given = reading.filter((name) => isByHand(state, `graph.${name}`));
  return Object.fromEntries(given.map((name) => [name, state.get(`graph.${name}`)]));
}

/** `paths` are those that the tables had when the server was asked. */
function takeSuggestion(state, found, paths) {
  const [before, own] = [state.get(SUGGESTION)?.config, tablesOf(state)];
  const tables = mapValues(found.config.graph.tables, (suggested, name) => {
    if (!Object.hasOwn(own, name)) return suggested;
    const earlier = { ...before?.graph.tables[name], path: paths[name] };
    const changed = Object.keys({ ...earlier, ...own[name] }).filter((key) => !isSame(earlier[key], own[name][key]));
    return { ...suggested, ...Object.fromEntries(changed.map((key) => [key, own[name][key]])) };
  });
  const others = ["graph.predict", "model.type", "model.task"].filter((path) => !isByHand(state, path));
  for (const path of others) state.set(path, valueAt(found.config, path));
  state.set(SUGGESTION, found);
  state.set(TABLES, structuredClone(tables));
}
