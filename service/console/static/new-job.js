// The form that starts a job.

import { access } from "./access.js";
import { get, openApi } from "./api.js";
import { card, el, failure, field, fill, folded, guarded, heading, muted, route } from "./dom.js";
import { markFields, worded } from "./faults.js";
import { title } from "./format.js";
import { inputMaker, namesFiles } from "./inputs.js";
import { bodyOf, optionMaker, valueAt } from "./options.js";
import { jobKinds } from "./schema.js";
import { sendJob } from "./sending.js";

// The options that stand in the open, in this order. The rest are folded away.
const FIRST = ["version", "graph_version", "label_column", "task", "type", "models", "repeats", "hops", "max_hops", "group_column", "threshold"];
const GROUPS = new Map([["graph", "Reading"], ["", "Job"]]);

export async function newJob({ query, signal, refresh }) {
  const { write, reason } = await access(signal);
  if (!write) return [heading("New job"), el("p", { class: "notice" }, reason)];
  const [api, { graphs }, { models }] = await Promise.all([
    openApi(signal), get(["graphs"], {}, signal), get(["models"], {}, signal),
  ]);
  const kinds = jobKinds(api);
  const given = JSON.parse(query.get("body")) ?? {};
  const kind = el("select", { onchange: showKind }, [...kinds.keys()].map((name) =>
    el("option", { selected: name === (given.kind ?? "run") }, name)));
  const name = el("input", {
    type: "text", required: true, list: "names", value: given.name, maxlength: 100,
    pattern: "[A-Za-z0-9][A-Za-z0-9._\\-]*", title: "Letters, digits, '.', '_' and '-'",
    autocomplete: "off", autocapitalize: "off", spellcheck: "false",
  });
  const known = new Set([...graphs, ...models].map((stored) => stored.name));
  const [kindField, nameField] = [field("Job", kind, " "), field("Name", name, " ")];
  const [optionsOf, inputOf, live] = [optionMaker(api, given), inputMaker(startFrom), liveQuestion(given.live)];
  const [rest, outlet] = [el("div"), el("div")];
  let input, options, publishes;

  const filledIn = () => [
    { path: "kind", input: kind, read: () => kind.value },
    { path: "name", input: name, read: () => name.value },
    ...(input?.chosen() ?? []), ...options, ...(publishes ? [live] : []),
  ];

  function showKind() {
    const schema = kinds.get(kind.value);
    kindField.lastChild.textContent = schema.description;
    nameField.lastChild.textContent = schema.properties.name.description;
    const all = optionsOf(schema);
    publishes = all.some(({ path }) => path === "live");
    options = all.filter((option) => option.path !== "live" && !namesFiles(option));
    input = all.some(namesFiles) ? inputOf(all.filter(namesFiles)) : null;
    fill(rest, input?.node, options.length > 0 && optionCard(options));
    askWhetherLive();
  }

  /** Opens the form again with a suggested config, in place of what an earlier one filled in. */
  function startFrom(config, earlier) {
    const kept = filledIn().map(({ path, read }) => [path, read()])
      .filter(([path, value]) => JSON.stringify(value) !== JSON.stringify(valueAt(earlier, path)) && (path !== "live" || live.isAnswered()));
    const suggested = Object.entries(config).flatMap(([group, some]) => Object.entries(some).map(([key, value]) => [`${group}.${key}`, value]));
    history.replaceState(null, "", route(["new"], { body: JSON.stringify(bodyOf([...kept, ...suggested])) }));
    refresh();
  }

  function askWhetherLive() {
    const target = options.find(({ path }) => path === "model.name")?.read() ?? name.value;
    live.show(publishes, models.find((model) => model.name === target));
  }

  const onsubmit = guarded(outlet, async () => {
    const pairs = filledIn().map(({ path, read }) => [path, read()]);
    try {
      await sendJob(pairs, signal);
    } catch (error) {
      if (!error.fields) throw error;
      markFields(filledIn(), error.fields);
      const body = bodyOf(pairs.filter(([, value]) => ![value].flat().some((one) => one instanceof File)));
      fill(outlet, failure(worded({ detail: error.message, fields: error.fields }, body)));
    }
  });

  showKind();
  markFields(filledIn(), query.get("fault")?.split(",") ?? []);
  const form = el("form", { onsubmit, oninput: askWhetherLive },
    card("What to do", el("div", { class: "fields" }, nameField, kindField),
      el("datalist", { id: "names" }, [...known].map((value) => el("option", { value })))),
    rest, live.node, outlet, el("button", { class: "primary" }, "Start the job"));
  // The browser can't point at a bad value that is folded away.
  form.addEventListener("invalid", (event) => event.target.closest("details")?.setAttribute("open", ""), true);
  return [heading("New job", "An option that is left empty keeps its default."), form];
}

/** A job that would replace what is being served has no default: it must be told. */
function liveQuestion(given) {
  const radio = (value) => el("input", { type: "radio", name: "live", required: true, checked: value === given });
  const [yes, no, situation] = [radio(true), radio(false), muted()];
  const choice = el("fieldset", { class: "choice", "aria-label": "Go live?" },
    el("label", null, yes, "Serve the new version at once"), el("label", null, no, "Store it, and decide later"));
  const node = card("Go live?", situation, choice);
  function show(publishes, model) {
    node.hidden = choice.disabled = !publishes || (!model && given == null);
    fill(situation, model?.live && `Version ${model.live} of ${model.name} is being served.`);
  }
  return { path: "live", input: yes, node, show, isAnswered: () => yes.checked || no.checked, read: () => (choice.disabled ? undefined : yes.checked) };
}

function optionCard(options) {
  const first = FIRST.flatMap((name) => options.filter((option) => option.name === name));
  const others = Map.groupBy(options.filter((option) => !first.includes(option)), (o) => o.group);
  const grid = (some) => el("div", { class: "fields" }, some.map((option) => option.node));
  const isGiven = (option) => option.read() !== undefined;
  const fold = ([group, some]) =>
    Object.assign(folded(`${GROUPS.get(group) ?? title(group)} options`, grid(some)), { open: some.some(isGiven) });
  return card("Options", first.length > 0 && grid(first), [...others].map(fold));
}
