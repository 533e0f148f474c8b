// A job's options as form fields, made from their schemas. Only what is filled in is sent, since
// a model type brings its own defaults for the rest.

import { el, field } from "./dom.js";
import { title } from "./format.js";
import { choicesOf, resolve } from "./schema.js";

// The options that a file can be uploaded for: a label, a hint, and whether one is needed.
export const FILES = new Map([
  ["graph.edges", ["Edge table", "A source and a target on each row. CSV, Parquet or JSON.", true]],
  ["graph.nodes", ["Node table", "An id, a label and any features. Several are joined by id."]],
  ["graph.documents", ["Document table", "The columns id, text, label and split.", true]],
  ["edges", ["Edges to add", "A source and a target on each row."]],
  ["nodes", ["Nodes to add or replace", "A row replaces the one with its id."]],
  ["remove_edges", ["Edges to remove", "A source and a target on each row."]],
  ["remove_nodes", ["Nodes to remove", "Their ids. Their edges go too."]],
]);

/** The value at a path of a job's body, such as "graph.edges". */
export const valueAt = (body, path) => path.split(".").reduce((inner, key) => inner?.[key], body);

/** A job's body from pairs of a path and a value. Those with no value are left out. */
export function bodyOf(pairs) {
  const body = {};
  for (const [path, value] of pairs) {
    const [group, name] = path.split(".");
    if (value === undefined) continue;
    if (name) (body[group] ??= {})[name] = value;
    else body[group] = value;
  }
  return body;
}

export const labelOf = (path) => (path === "model.name" ? "Name of the model" : title(path.split(".").at(-1)));

/**
 * Gives a function from a kind of job's schema to its options, as {path, group, name, input, node,
 * read()}. An option has one control in all kinds, so it keeps its value when the kind changes.
 */
export function optionMaker(api, given) {
  const controls = new Map();
  return function optionsOf(schema, group = "") {
    return Object.entries(schema.properties).flatMap(([name, reference]) => {
      const option = resolve(api, reference);
      if (option.properties) return optionsOf(option, name).filter((one) => !schema["x-withheld"]?.includes(one.name));
      if (!group && (name === "kind" || name === "name")) return [];
      const path = group ? `${group}.${name}` : name;
      if (!controls.has(path)) controls.set(path, faithful(option, valueAt(given, path) ?? undefined));
      const { input, read, note } = controls.get(path);
      const hint = [option.description, note].filter(Boolean).join(" ");
      return [{ path, group, name, input, read, node: field(labelOf(path), input, hint) }];
    });
  };
}

/** A control that gives back the very value that it was given, until it is changed. */
function faithful(option, value) {
  const { input, read, note } = control(option, value);
  const state = () => (input.type === "checkbox" ? input.checked : input.type === "fieldset" ? String(read()) : input.value);
  const first = state();
  return { input, note, read: () => (state() === first ? value : read()) };
}

function control(option, value) {
  const types = (option.anyOf ?? [option]).map(({ type }) => type);
  const choices = choicesOf(option) ?? (option.type === "boolean" && [true, false]);
  if (option.type === "boolean" && option.default != null) {
    const input = el("input", { type: "checkbox", checked: value ?? option.default });
    return { input, read: () => input.checked };
  }
  if (choices) {
    const input = el("select", null,
      el("option", null, option.default == null ? "default" : `default (${option.default})`),
      choices.map((choice) => el("option", { selected: choice === value }, String(choice))));
    return { input, read: () => choices[input.selectedIndex - 1] };
  }
  if (option.items?.enum) return pickControl(option.items.enum, value);
  if (option.additionalProperties?.$ref) return jsonControl(value);
  if (types.includes("array") || types.includes("object")) return linesControl(value, types.includes("string"));
  const numeric = option.type === "integer" || option.type === "number";
  const input = el("input", {
    type: numeric ? "number" : option.format === "date" ? "date" : "text",
    step: option.type === "number" && "any",
    min: option.minimum,
    max: option.maximum,
    value,
    placeholder: option.default,
    spellcheck: "false",
    autocapitalize: "off",
  });
  const isNumber = () => (numeric || types.includes("number")) && Number.isFinite(Number(input.value));
  return { input, read: () => (input.value === "" ? undefined : isNumber() ? Number(input.value) : input.value) };
}

/** Several of a fixed list. */
function pickControl(choices, value = []) {
  const boxes = choices.map((choice) => el("input", { type: "checkbox", checked: value.includes(choice) }));
  const input = el("fieldset", { class: "choice" }, boxes.map((box, place) => el("label", null, box, choices[place])));
  function read() {
    const picked = choices.filter((_, place) => boxes[place].checked);
    return picked.length ? picked : undefined;
  }
  return { input, read };
}

/** A list, or a mapping as lines of NAME=VALUE, which the server takes for one. */
function linesControl(value = [], mayBeText) {
  const isMapping = typeof value === "object" && !Array.isArray(value);
  const given = isMapping ? Object.entries(value).map((pair) => pair.join("=")) : [value].flat();
  const input = el("textarea", { rows: Math.min(Math.max(given.length, 2), 8), spellcheck: "false" }, given.join("\n"));
  function read() {
    const lines = input.value.split("\n").filter(Boolean);
    return lines.length > (mayBeText ? 1 : 0) ? lines : lines[0];
  }
  return { input, read, note: "One on each line." };
}

/** For what nests too deeply for lines, as linked tables do. */
function jsonControl(value) {
  const input = el("textarea", { rows: value ? 12 : 2, spellcheck: "false" }, JSON.stringify(value, null, 2));
  function read() {
    input.setCustomValidity("");
    try {
      return input.value.trim() ? JSON.parse(input.value) : undefined;
    } catch (error) {
      return void input.setCustomValidity(error.message);
    }
  }
  input.addEventListener("input", read);
  return { input, read, note: "As JSON." };
}
