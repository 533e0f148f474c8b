// The form for linked tables. It starts from what the server suggests, and edits the option
// `graph.tables`, whose own control holds the truth as JSON.

import { call } from "./api.js";
import { el, field, fill, folded, guarded, muted } from "./dom.js";
import { count } from "./format.js";
import { uploadFiles } from "./sending.js";
import { tableMap } from "./table-map.js";

// The last suggestion, with the tables' columns and the doubts. A job's body has no room for them.
let suggestion = null;

/** `startFrom(config, earlier)` opens the form again, with `config` in place of `earlier`. */
export function linkedForm(predictOption, tablesOption, startFrom) {
  const [picture, editors] = [el("div"), el("div")];
  let tables;
  const known = (name) => suggestion?.tables.find((one) => one.name === name && one.path === tables[name]?.path);

  /** Draws all again from the JSON, which may be anything while it is being typed. */
  function load() {
    const isRecord = (value) => value?.constructor === Object;
    const given = tablesOption.read();
    tables = isRecord(given) && Object.values(given).every(isRecord) ? structuredClone(given) : {};
    const names = Object.keys(tables);
    const isSuggested = names.some(known);
    const predict = choice(names, predictOption.read(), "", (name) => {
      predictOption.input.value = name ?? "";
      draw();
    });
    fill(editors, names.length > 0 && [
      el("div", { class: "fields" }, field("Table to predict", predict, "Its rows get the predictions, and it has the labels.")),
      isSuggested && suggestion.doubts.map(({ table, message }) =>
        el("p", { class: "notice warn" }, table && el("strong", null, el("bdi", null, table), ": "), message)),
      names.map((name) => tableEditor(name, tables, known(name), save)),
    ]);
    draw();
  }

  function save() {
    tablesOption.input.value = JSON.stringify(tables, null, 2);
    draw();
  }

  function draw() {
    const links = Object.entries(tables).flatMap(([table, spec]) =>
      Object.entries(spec.links ?? {}).map(([column, to]) => ({ table, column, to: String(to) })));
    const boxes = [...new Set([...Object.keys(tables), ...links.map(({ to }) => to)])].map((name) =>
      ({ name, implied: !Object.hasOwn(tables, name), note: known(name)?.rows != null && `${count(known(name).rows)} rows` }));
    fill(picture, boxes.length > 0 && tableMap(boxes, links, predictOption.read()));
    for (const node of editors.querySelectorAll("[data-labels-of]")) {
      const name = node.dataset.labelsOf;
      node.hidden = name !== predictOption.read() && !tables[name].label_column;
    }
  }

  load();
  const raw = folded("Every option of the tables, as JSON", el("div", { class: "fields", onchange: load }, predictOption.node, tablesOption.node));
  return el("div", { class: "linked" }, finder(startFrom), picture, editors, raw);
}

/** Asks the server for a config, from uploads or from one of its folders. */
function finder(startFrom) {
  const files = el("input", { type: "file", multiple: true });
  const folder = el("input", { type: "text", spellcheck: "false", autocapitalize: "off" });
  const outlet = el("div");
  const suggest = guarded(outlet, async () => {
    if (!files.files.length && !folder.value) throw new Error("Choose the tables' files, or name their folder.");
    const json = files.files.length ? { uploads: await uploadFiles([...files.files]) } : { folder: folder.value };
    fill(outlet, el("p", { class: "muted", role: "status" }, "Reading the tables…"));
    const earlier = suggestion?.config;
    suggestion = await call("POST", ["configs"], { json });
    fill(outlet);
    if (outlet.isConnected) startFrom(suggestion.config, earlier);
  });
  folder.addEventListener("keydown", (event) => event.key === "Enter" && suggest(event));
  return [
    el("div", { class: "fields" },
      field("Table files", files, "One file for each table. CSV, Parquet or JSON."),
      field("Or a folder on the server", folder, "Under the server's --data-root.")),
    outlet,
    el("p", null, el("button", { type: "button", onclick: suggest }, "Suggest ids, links and times")),
  ];
}

/** Changes `tables[name]` in place. Without `found`, its columns aren't known and are typed. */
function tableEditor(name, tables, found, save) {
  const spec = tables[name];
  const [summary, links] = [el("span", { class: "muted" }), el("div")];
  const columnChoice = (value, none, set) => (found ? choice(found.columns, value, none, set) : typed(value, set));

  function describe() {
    const size = Object.keys(spec.links ?? {}).length;
    const time = spec.time_column ? `time in ${spec.time_column}` : spec.time_link ? `time through ${spec.time_link}` : "no time";
    fill(summary, ` · ${size} ${size === 1 ? "link" : "links"}, ${time}`);
  }
  const setter = (key) => (value) => {
    spec[key] = value;
    describe();
    save();
  };

  function showLinks() {
    const pairs = Object.entries(spec.links ?? {});
    const saveLinks = () => setter("links")(Object.fromEntries(pairs.filter((pair) => pair.every(Boolean))));
    const targets = [...new Set([...Object.keys(tables), ...Object.values(tables).flatMap((one) => Object.values(one.links ?? {}))])];
    const listId = `targets-${Object.keys(tables).indexOf(name)}`;
    const row = (pair) => {
      const set = (place) => (value) => ((pair[place] = value), saveLinks());
      const target = typed(pair[1], set(1));
      target.setAttribute("list", listId);
      const remove = el("button", { type: "button", class: "quiet", onclick: () => (set(0)(undefined), node.remove(), add.focus()) }, "Remove the link");
      const node = el("div", { class: "inline controls link" }, field("Column", columnChoice(pair[0], "", set(0))), field("Holds ids of", target), remove);
      return node;
    };
    const add = el("button", {
      type: "button", class: "quiet",
      onclick: () => {
        pairs.push(["", ""]);
        add.before(row(pairs.at(-1)));
        add.previousSibling.querySelector("select, input").focus();
      },
    }, "Add a link");
    fill(links, pairs.map(row), add, el("datalist", { id: listId }, targets.map((value) => el("option", { value }))));
  }

  describe();
  showLinks();
  return folded([el("bdi", null, name), summary], el("div", { role: "group", "aria-label": `Table ${name}` },
    muted("Read from ", el("bdi", null, String(spec.path).replace(/^upload:\/\/.*\//, "")), "."),
    el("div", { class: "fields" },
      field("Ids are in", columnChoice(spec.id_column, "default", setter("id_column")), "Needed if the table is predicted, or linked to."),
      field("Times are in", columnChoice(spec.time_column, "none", setter("time_column")), "When each row came into being."),
      field("Or the time is that of", columnChoice(spec.time_link, "none", setter("time_link")), "A column of links."),
      field("Or its rows were always there", el("input", { type: "checkbox", checked: spec.static === true, onchange: ({ target }) => setter("static")(target.checked || undefined) })),
      el("div", { "data-labels-of": name }, field("Labels are in", columnChoice(spec.label_column, "default", setter("label_column"))))),
    links));
}

/** A select whose first option is no value. A value that is not among `names` is added to them. */
function choice(names, value, none, set) {
  const all = [undefined, ...new Set([...names, ...(value ? [value] : [])])];
  return el("select", { onchange: ({ target }) => set(all[target.selectedIndex]) },
    all.map((name) => el("option", { selected: name === value }, name ?? none)));
}

const typed = (value, set) =>
  el("input", { type: "text", value, spellcheck: "false", autocapitalize: "off", oninput: ({ target }) => set(target.value || undefined) });
