// A job's options as form fields, made from their schemas. Only what is filled in is sent, since
// a model type brings its own defaults for the rest.

import { el, field, fill } from "../base/dom.js";
import { choicesOf, resolve } from "../base/schema.js";
import { labelOf, worded } from "../base/wording.js";

/** The options of a kind of job, as {path, group, name, schema}. */
export function optionsOf(api, schema, group = "") {
  return Object.entries(schema.properties).flatMap(([name, reference]) => {
    const option = resolve(api, reference);
    if (option.properties) return optionsOf(api, option, name).filter((one) => !schema["x-withheld"]?.includes(one.name));
    if (!group && (name === "kind" || name === "name")) return [];
    return [{ path: group ? `${group}.${name}` : name, group, name, schema: option }];
  });
}

export function optionField(state, { path, schema }) {
  const made = control(schema);
  const hint = worded([schema.description, made.note].filter(Boolean).join(" "));
  return field(labelOf(path), bound(state, path, made), hint);
}

/** A control's input, which shows the value at `path` and changes it. */
export function bound(state, path, { input, read, show }) {
  let isTyping = false;
  input.dataset.path = path;
  input.addEventListener("input", () => {
    isTyping = true;
    state.set(path, read());
    isTyping = false;
  });
  state.watch(path, () => isTyping || show(state.get(path)));
  show(state.get(path));
  return input;
}

export function textControl(attributes, parse = String) {
  const input = el("input", { type: "text", spellcheck: "false", autocapitalize: "off", ...attributes });
  return { input, read: () => (input.value === "" ? undefined : parse(input.value)), show: (value) => (input.value = value ?? "") };
}

/**
 * `choices()` gives pairs of a value and its text, and is asked again at each `show`. A value that
 * is not among them is added, as `other` words it.
 */
export function choiceControl(choices, other = String) {
  const input = el("select");
  let shown;
  function show(value) {
    shown = choices();
    if (!shown.some(([own]) => own === value)) shown = [...shown, [value, value === undefined ? "" : other(value)]];
    fill(input, shown.map(([own, text]) => el("option", { selected: own === value }, text)));
  }
  return { input, show, read: () => shown[input.selectedIndex][0] };
}

function control(schema) {
  const types = (schema.anyOf ?? [schema]).map(({ type }) => type);
  const choices = choicesOf(schema) ?? (schema.type === "boolean" && [true, false]);
  if (schema.type === "boolean" && schema.default != null) {
    const input = el("input", { type: "checkbox" });
    return { input, read: () => input.checked, show: (value) => (input.checked = value ?? schema.default) };
  }
  if (choices) {
    const none = [undefined, schema.default == null ? "default" : `default (${schema.default})`];
    return choiceControl(() => [none, ...choices.map((choice) => [choice, String(choice)])]);
  }
  if (schema.items?.enum) return pickControl(schema.items.enum);
  if (schema.additionalProperties?.$ref) return jsonControl();
  if (types.includes("array") || types.includes("object")) return linesControl(types.includes("string"));
  const numeric = schema.type === "integer" || schema.type === "number";
  const isNumber = (text) => (numeric || types.includes("number")) && Number.isFinite(Number(text));
  return textControl({
    type: numeric ? "number" : schema.format === "date" ? "date" : "text",
    step: schema.type === "number" && "any",
    min: schema.minimum,
    max: schema.maximum,
    placeholder: schema.default,
  }, (text) => (isNumber(text) ? Number(text) : text));
}

/** Several of a fixed list. */
function pickControl(choices) {
  const boxes = choices.map(() => el("input", { type: "checkbox" }));
  const input = el("fieldset", { class: "choice" }, boxes.map((box, place) => el("label", null, box, choices[place])));
  function read() {
    const picked = choices.filter((_, place) => boxes[place].checked);
    return picked.length ? picked : undefined;
  }
  return { input, read, show: (value = []) => boxes.forEach((box, place) => (box.checked = value.includes(choices[place]))) };
}

/** A list, or a mapping as lines of NAME=VALUE, which the server takes for one. */
export function linesControl(mayBeText) {
  const input = el("textarea", { spellcheck: "false" });
  function show(value = []) {
    const isMapping = typeof value === "object" && !Array.isArray(value);
    const lines = isMapping ? Object.entries(value).map((pair) => pair.join("=")) : [value].flat();
    Object.assign(input, { value: lines.join("\n"), rows: Math.min(Math.max(lines.length, 2), 8) });
  }
  function read() {
    const lines = input.value.split("\n").filter(Boolean);
    return lines.length > (mayBeText ? 1 : 0) ? lines : lines[0];
  }
  return { input, read, show, note: "One on each line." };
}

/** For what nests too deeply for lines, as linked tables do. */
function jsonControl() {
  const input = el("textarea", { spellcheck: "false" });
  function show(value) {
    Object.assign(input, { value: JSON.stringify(value, null, 2) ?? "", rows: value ? 12 : 2 });
    input.setCustomValidity("");
  }
  function read() {
    input.setCustomValidity("");
    try {
      return input.value.trim() ? JSON.parse(input.value) : undefined;
    } catch (error) {
      return void input.setCustomValidity(error.message);
    }
  }
  return { input, read, show, note: "As JSON." };
}
