// One linked table's file, id, time and links.

import { badge, el, field, fill, folded, muted } from "../base/dom.js";
import { choiceControl, linesControl, textControl } from "./controls.js";
import { fileName, isChosen } from "./files.js";
import { filePicker } from "./picker.js";

const EDITED = ["path", "id_column", "time_column", "time_link", "static", "ignore_column", "label_column", "links"];

/** Changes `tables[name]` in place. Without `found`, its columns aren't known and are typed. */
export function tableEditor(name, tables, found, { save, leaveOut }) {
  const spec = tables[name];
  const summary = el("span", { class: "muted" });
  const columnChoice = (value, none, set) =>
    inputOf(found ? choiceControl(() => [[undefined, none], ...found.columns.map((one) => [one, one])]) : textControl(), value, set);

  function describe() {
    const size = Object.keys(spec.links ?? {}).length;
    const time = spec.time_column ? `time in ${spec.time_column}` : spec.time_link ? `time through ${spec.time_link}` : "no time";
    fill(summary, " · ", el("bdi", null, fileName(spec.path ?? "no file")), isChosen(spec.path) && [" ", badge("new", "good")], ` · ${size} ${size === 1 ? "link" : "links"}, ${time}`);
  }
  const setter = (key) => (value) => {
    spec[key] = value;
    describe();
    save();
  };

  describe();
  const others = Object.keys(spec).filter((key) => !EDITED.includes(key));
  const file = { path: `graph.tables.${name}.path`, label: "Read from", needed: true };
  return folded([el("bdi", null, name), summary], el("div", { role: "group", "aria-label": `Table ${name}` },
    el("div", { class: "fields" },
      filePicker(file, () => (spec.path ? [spec.path] : []), ([address]) => setter("path")(address)),
      field("Ids are in", columnChoice(spec.id_column, "default", setter("id_column")), "Needed if the table is predicted, or linked to."),
      field("Times are in", columnChoice(spec.time_column, "none", setter("time_column")), "When each row came into being."),
      field("Or the time is that of", columnChoice(spec.time_link, "none", setter("time_link")), "A column of links."),
      field("Or it is static", el("input", { type: "checkbox", checked: spec.static === true, onchange: ({ target }) => setter("static")(target.checked || undefined) }), "Its rows were always there."),
      field("Columns to leave out", inputOf(linesControl(), spec.ignore_column, setter("ignore_column")), "One on each line."),
      el("div", { "data-labels-of": name }, field("Labels are in", columnChoice(spec.label_column, "default", setter("label_column"))))),
    others.length > 0 && muted(`The JSON below also gives it: ${others.join(", ")}.`),
    linksEditor(name, tables, columnChoice, setter("links")),
    el("button", { type: "button", class: "quiet", onclick: () => leaveOut(name) }, "Leave this table out")));
}

function linksEditor(name, tables, columnChoice, setLinks) {
  const pairs = Object.entries(tables[name].links ?? {});
  const targets = [...new Set([...Object.keys(tables), ...Object.values(tables).flatMap((one) => Object.values(one.links ?? {}))])];
  const list = `targets-${Object.keys(tables).indexOf(name)}`;

  function row(pair) {
    const set = (place) => (value) => {
      pair[place] = value;
      setLinks(Object.fromEntries(pairs.filter((one) => one.every(Boolean))));
    };
    const remove = el("button", { type: "button", class: "quiet", onclick: () => (set(0)(undefined), node.remove(), add.focus()) }, "Remove the link");
    const node = el("div", { class: "inline controls link" },
      field("Column", columnChoice(pair[0], "", set(0))), field("Holds ids of", inputOf(textControl({ list }), pair[1], set(1))), remove);
    return node;
  }
  const add = el("button", {
    type: "button", class: "quiet",
    onclick: () => {
      pairs.push([undefined, undefined]);
      add.before(row(pairs.at(-1)));
      add.previousSibling.querySelector("select, input").focus();
    },
  }, "Add a link");
  return [pairs.map(row), add, el("datalist", { id: list }, targets.map((value) => el("option", { value })))];
}

function inputOf({ input, read, show }, value, set) {
  show(value ?? undefined);
  input.addEventListener("input", () => set(read()));
  return input;
}
