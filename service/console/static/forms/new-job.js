// The forms that start a job: any job, or the one that answers a question.
// Each is a list of parts. A part is {node, paths(), check()}, and only its paths are sent.

import { access } from "../base/access.js";
import { get, openApi } from "../base/api.js";
import { card, el, field, fill, folded, guarded, heading } from "../base/dom.js";
import { title } from "../base/format.js";
import { jobKinds } from "../base/schema.js";
import { bound, choiceControl, optionField, optionsOf, textControl } from "./controls.js";
import { basePart, livePart } from "./decisions.js";
import { markFields, showFault } from "./faults.js";
import { inputPart, namesFiles } from "./inputs.js";
import { linkedForm } from "./linked-form.js";
import { previewer } from "./preview.js";
import { questionPart } from "./question-form.js";
import { sendJob } from "./sending.js";
import { FormState } from "./state.js";

// The options that stand in the open, in this order. The rest are folded away.
const FIRST = ["version", "graph_version", "label_column", "task", "type", "models", "repeats", "hops", "max_hops", "group_column", "threshold"];
const GROUPS = new Map([["graph", "Reading"], ["", "Job"]]);
const FOR_A_MODEL = ["apply", "update"];

export const newJob = (view) => formPage(view, "New job", "An option that is left empty keeps its default.", anyJob);

export const askPage = (view) =>
  formPage(view, "Ask a question", "Hopline asks it of the past to make the labels, and then answers it for today.", questionJob);

async function formPage({ query, signal }, name, about, make) {
  const { write, reason } = await access(signal);
  if (!write) return [heading(name), el("p", { class: "notice" }, reason)];
  const [api, { graphs }, { models }, sources] = await Promise.all([
    openApi(signal), get(["graphs"], {}, signal), get(["models"], {}, signal), get(["configs", "sources"], {}, signal),
  ]);
  const state = new FormState({ kind: "run", ...JSON.parse(query.get("body")) });
  const server = { ...sources, api, models, kinds: jobKinds(api), reading: Object.keys(api.components.schemas.InitSpec.properties) };
  const names = el("datalist", { id: "names" }, [...new Set([...graphs, ...models].map((one) => one.name))].map((value) => el("option", { value })));
  const form = await make(state, server, signal);
  markFields(form, query.get("fault")?.split(",") ?? []);
  // The browser can't point at a bad value that is folded away.
  form.addEventListener("invalid", (event) => event.target.closest("details")?.setAttribute("open", ""), true);
  return [heading(name, about), form, names];
}

const nameInput = (state) => bound(state, "name", textControl({
  required: true, list: "names", maxlength: 100, autocomplete: "off",
  pattern: "[A-Za-z0-9][A-Za-z0-9._\\-]*", title: "Letters, digits, '.', '_' and '-'",
}));

const bodyOf = (state, parts) => state.body(["kind", "name", ...parts.flatMap((part) => part.paths())]);

/** A form's handler, which has `send` start the job of `parts()`, and shows a refusal in `outlet`. */
function submitter(state, parts, outlet, send) {
  return guarded(outlet, async ({ target: form, submitter: button }) => {
    markFields(form, []);
    for (const part of parts()) part.check?.();
    const body = structuredClone(bodyOf(state, parts()));
    try {
      await send(body, button);
    } catch (error) {
      if (!error.fields) throw error;
      showFault(outlet, { detail: error.message, fields: error.fields }, body);
    }
  });
}

async function anyJob(state, server, signal) {
  const { api, kinds, models } = server;
  const kindField = field("Job", bound(state, "kind", choiceControl(() => [...kinds.keys()].map((kind) => [kind, kind]))), " ");
  const nameField = field("Name", nameInput(state), " ");
  const linked = linkedForm(state, { options: optionsOf(api, kinds.get("run")), server, asks: false });
  const [rest, outlet] = [el("div"), el("div")];
  let parts, latest;

  async function draw() {
    const [kind, name] = [state.get("kind"), state.get("name")];
    const isStored = FOR_A_MODEL.includes(kind) && models.some((one) => one.name === name);
    const wanted = [kind, isStored && name].join();
    if (wanted === latest) return;
    latest = wanted;
    const ask = (version) => get(["models", name], { version }, signal);
    const model = isStored ? await ask(state.get("version")).catch(() => ask()) : null;
    if (wanted !== latest) return;
    const schema = kinds.get(kind);
    kindField.lastChild.textContent = schema.description;
    nameField.lastChild.textContent = schema.properties.name.description;
    const all = optionsOf(api, schema);
    const has = (wantedPath) => all.some(({ path }) => path === wantedPath);
    const input = all.some(namesFiles) && inputPart(state, all.filter(namesFiles), model, linked);
    const base = kind === "update" && model && basePart(state, model);
    const live = has("live") && livePart(state, models, () => (has("model.name") && state.get("model.name")) || state.get("name"));
    const others = optionsPart(state, all.filter((option) => !namesFiles(option)), [base, live], FIRST);
    parts = [input, base, others, live].filter(Boolean);
    fill(rest, parts.map(({ node }) => node));
  }

  await draw();
  for (const path of ["kind", "name"]) state.watch(path, () => guarded(outlet, draw)());
  return el("form", { onsubmit: submitter(state, () => parts, outlet, (body) => sendJob(body, signal)) },
    card("What to do", el("div", { class: "fields" }, nameField, kindField)),
    rest, outlet, el("button", { class: "primary" }, "Start the job"));
}

function questionJob(state, server, signal) {
  state.set("kind", "run");
  const all = optionsOf(server.api, server.kinds.get("run"));
  const linked = linkedForm(state, { options: all, server, asks: true });
  const name = field("Name", nameInput(state), "What the model will be called, as in churn.");
  const tables = { node: card("The tables", el("div", { class: "fields" }, name), linked.node), paths: () => ["graph.tables"], check: linked.check };
  const [question, live] = [questionPart(state), livePart(state, server.models, () => state.get("name"))];
  const others = optionsPart(state, all.filter((option) => !namesFiles(option)), [question, live], []);
  const parts = [tables, question, others, live];
  const [train, outlet] = [el("button", { class: "primary" }, "Train the model"), el("div")];
  const training = el("fieldset", { class: "bare" }, live.node, train);
  const preview = previewer(state, () => bodyOf(state, parts), training, signal);
  const send = (body, button) => (button === train ? sendJob(body, signal) : preview.start());
  const onclick = ({ target }) => (target === train ? train : preview.outlet).before(outlet); // a refusal stands by its button
  for (const button of [train, preview.button]) button.addEventListener("click", onclick);
  question.node.append(el("p", { class: "actions" }, preview.button));
  return el("form", { onsubmit: submitter(state, () => parts, outlet, send) },
    tables.node, question.node, outlet, preview.outlet, others.node, training);
}

/** The options that none of the other `parts` has. Those named in `first` are not folded away. */
function optionsPart(state, all, parts, first) {
  const taken = parts.filter(Boolean).flatMap((part) => part.paths());
  const options = all.filter(({ path }) => !taken.includes(path));
  const open = first.flatMap((name) => options.filter((option) => option.name === name));
  const grid = (some) => el("div", { class: "fields" }, some.map((option) => optionField(state, option)));
  const fold = ([group, some]) => Object.assign(folded(`${GROUPS.get(group) ?? title(group)} options`, grid(some)),
    { open: some.some(({ path }) => state.get(path) !== undefined) });
  const folds = [...Map.groupBy(options.filter((option) => !open.includes(option)), ({ group }) => group)].map(fold);
  return { node: card("Options", open.length > 0 && grid(open), folds), paths: () => options.map(({ path }) => path) };
}
