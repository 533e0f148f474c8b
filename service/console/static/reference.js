// The API's reference, drawn from its OpenAPI document. Each route can be tried in place.

import { access, forWriters } from "./base/access.js";
import { Refusal, openApi, send } from "./base/api.js";
import { badge, card, el, failure, field, fill, guarded, heading, muted, table } from "./base/dom.js";
import { title } from "./base/format.js";
import { choicesOf, resolve } from "./base/schema.js";

const main = document.getElementById("content");
const code = (text) => el("code", null, text);
const prose = (text) => text?.split("`").map((part, index) => (index % 2 ? code(part) : part));

function typeOf(schema) {
  if (schema.$ref) {
    const name = schema.$ref.split("/").pop();
    const onclick = () => document.getElementById(`schema-${name}`).setAttribute("open", "");
    return el("a", { href: `#schema-${name}`, onclick }, name);
  }
  const choices = choicesOf(schema)?.map((choice) => code(JSON.stringify(choice)))
    ?? (schema.anyOf ?? schema.oneOf)?.map(typeOf);
  if (choices) return choices.map((choice, index) => [index > 0 && " or ", choice]);
  if (schema.type === "array") return ["list of ", typeOf(schema.items ?? {})];
  return schema.format ?? schema.type ?? "any";
}

function meaning(schema) {
  const bounds = { minimum: "At least", exclusiveMinimum: "Above", maximum: "At most", exclusiveMaximum: "Below" };
  const inner = { ...schema.anyOf?.[0], ...schema };
  const shown = schema.default != null && typeof schema.default !== "object";
  return [
    prose(schema.description),
    Object.entries(bounds).map(([key, words]) => key in inner && ` ${words} ${inner[key].toLocaleString("en")}.`),
    shown && [" Default: ", code(JSON.stringify(schema.default)), "."],
  ];
}

function schemaSection([name, schema]) {
  const columns = [
    { title: "Field", kind: "whole", cell: ([key]) => [code(key), schema.required?.includes(key) && [" ", badge("required")]] },
    { title: "Type", kind: "prose", cell: ([, property]) => typeOf(property) },
    { title: "Meaning", kind: "prose", cell: ([, property]) => meaning(property) },
  ];
  return el("details", { id: `schema-${name}`, class: "schema" }, el("summary", null, code(name)),
    schema.description && el("p", null, prose(schema.description)),
    schema.properties ? table(name, columns, Object.entries(schema.properties)) : el("p", null, typeOf(schema)));
}

function operationSection(api, { path, method, operation }) {
  const [media, body] = Object.entries(operation.requestBody?.content ?? {})[0] ?? [];
  const answers = Object.entries(operation.responses).map(([status, { content, description }]) => {
    const [type, { schema } = {}] = Object.entries(content ?? {})[0] ?? [];
    return el("li", null, code(status), " ", schema?.$ref ? typeOf(schema) : description, type && [", as ", code(type)]);
  });
  const form = trial(api, method, path, operation.parameters ?? [], media, body);
  return el("details", null,
    el("summary", null, badge(method, `method ${method.toLowerCase()}`), " ", code(path)),
    el("p", null, prose(operation.description)),
    body && el("p", null, "Takes ", typeOf(body.schema), ", as ", code(media), "."),
    el("ul", { "aria-label": "Answers" }, answers),
    operation["x-writes"] ? [forWriters(form), el("p", { class: "muted for-readers" }, "This token may not send it.")] : form);
}

/** A first body to edit: the document's example, or else the fields that are required. */
function example(api, body) {
  const schema = resolve(api, body.schema);
  const blank = (key) => ({ array: [], integer: 1 })[schema.properties[key].type] ?? "";
  return Object.values(body.examples ?? {})[0]?.value ?? schema.examples?.[0]
    ?? Object.fromEntries((schema.required ?? []).map((key) => [key, blank(key)]));
}

function trial(api, method, path, parameters, media, body) {
  const inputs = parameters.map((parameter) => {
    const many = parameter.schema.type === "array";
    const input = el(many ? "textarea" : "input", { required: parameter.required, spellcheck: "false" });
    input.value = [parameter.example ?? []].flat().join("\n");
    const hint = [`In the ${parameter.in}: `, typeOf(parameter.schema), ". ", meaning(parameter.schema), many && " One on each line."];
    return { parameter, input, node: field(parameter.name, input, hint) };
  });
  const content = body && (media === "application/json"
    ? el("textarea", { rows: 8, spellcheck: "false" }, JSON.stringify(example(api, body), null, 2))
    : el("input", { type: "file", required: true }));
  const outlet = el("div", { role: "status" });
  const onsubmit = guarded(outlet, async () => {
    const search = new URLSearchParams();
    const headers = body ? { "Content-Type": media } : {};
    let address = path.slice(1);
    for (const { parameter: { name, in: place }, input } of inputs) {
      for (const value of input.value.split("\n").filter(Boolean)) {
        if (place === "path") address = address.replace(`{${name}}`, encodeURIComponent(value));
        else if (place === "header") headers[name] = value;
        else search.append(name, value);
      }
    }
    fill(outlet, muted("Waiting for the server."));
    const { status, text } = await send(method, `${address}?${search}`, { headers, body: content?.files?.[0] ?? content?.value });
    if (!status) throw new Refusal(status, text);
    fill(outlet, el("p", null, badge(status, status < 400 ? "succeeded" : "failed")), el("pre", { tabindex: 0 }, indented(text)));
  });
  return el("form", { class: "trial", onsubmit },
    el("div", { class: "fields" }, inputs.map(({ node }) => node)),
    content && field("Body", content), el("button", null, "Send"), outlet);
}

function indented(text) {
  try {
    return JSON.stringify(JSON.parse(text), null, 2);
  } catch {
    return text; // events and metrics are not JSON
  }
}

// The page is open to all. Until a request has asked for a token, any action may turn out to be allowed.
const learnAccess = () => access(undefined, true).catch(() => (document.body.dataset.access = "unknown"));
addEventListener("tokenchange", learnAccess);

try {
  const [api] = await Promise.all([openApi(), learnAccess()]);
  const operations = Object.entries(api.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({ path, method: method.toUpperCase(), operation })));
  const tagged = Map.groupBy(operations, ({ operation }) => operation.tags?.[0] ?? "other");
  fill(main,
    heading("API", `${api.info.title} ${api.info.version}. ${api.info.summary}.`,
      el("a", { href: "openapi.json", class: "button" }, "openapi.json")),
    [...tagged].map(([tag, some]) => card(title(tag), some.map((one) => operationSection(api, one)))),
    card("Schemas", Object.entries(api.components.schemas).map(schemaSection)));
} catch (error) {
  fill(main, heading("API"), failure(error));
}
