// The part of a job's form that says which files it reads.

import { card, el, field, fill } from "./dom.js";
import { linkedForm } from "./linked-form.js";
import { FILES } from "./options.js";

// The ways to give the input. Each has options that are uploaded, or options that are typed.
const SOURCES = [
  { name: "Two tables", uploaded: ["graph.edges", "graph.nodes"] },
  { name: "Documents", uploaded: ["graph.documents"] },
  { name: "A day's changes", uploaded: ["edges", "nodes", "remove_edges", "remove_nodes"] },
  { name: "Linked tables", typed: ["graph.predict", "graph.tables", "rows", "remove_rows"] },
  { name: "Files on the server", typed: [...FILES.keys(), "graph.dataset"] },
];
const UPLOAD = "upload://";

const pathsOf = (source) => source.uploaded ?? source.typed;
const listed = (value) => [value ?? []].flat();

export const namesFiles = ({ path }) => SOURCES.some((source) => pathsOf(source).includes(path));

/**
 * Gives a function from the options that name files to their card, and to `chosen()`: the options
 * of the source that is picked. An uploaded one reads as files, or as the addresses that it keeps.
 * `startFrom` is for the form of linked tables.
 */
export function inputMaker(startFrom) {
  const pickers = new Map();
  let picked;
  return (options) => {
    const own = (source) => options.filter(({ path }) => pathsOf(source).includes(path));
    const offered = SOURCES.filter((source) => own(source).length);
    const values = (source) => own(source).flatMap((option) => listed(option.read()));
    const holdsInput = (source) =>
      values(source).some((value) => source.typed || value.startsWith(UPLOAD));
    let source = offered.includes(picked) ? picked : (offered.find(holdsInput) ?? offered[0]);

    const asPicker = (option) => pickers.get(option.path) ?? pickers.set(option.path, picker(option)).get(option.path);
    const chosen = () => (source.uploaded ? own(source).map(asPicker) : own(source));
    const box = el("div", { class: "fields" });
    const show = () => {
      const [predict, tables] = ["graph.predict", "graph.tables"].map((path) => chosen().find((one) => one.path === path));
      fill(box, tables ? linkedForm(predict, tables, startFrom) : chosen().map(({ node }) => node));
    };
    const radios = offered.map((one) => el("label", null,
      el("input", { type: "radio", name: "source", checked: one === source, onchange: () => ((picked = source = one), show()) }),
      one.name));
    show();
    return { chosen, node: card("Input", el("div", { class: "choice", role: "radiogroup", "aria-label": "Source" }, radios), box) };
  };
}

/** A choice of files. Until there is one, it keeps what the option had, as an earlier job's uploads. */
function picker({ path, read: readTyped }) {
  const [label, hint, needed] = FILES.get(path);
  const input = el("input", { type: "file", multiple: path !== "graph.documents" });
  const note = el("p", { class: "kept" });
  let kept = readTyped();

  function show() {
    const names = listed(kept).map((one) => (one.startsWith(UPLOAD) ? one.split("/").at(-1) : one));
    const onclick = () => {
      kept = undefined;
      show();
      input.focus();
    };
    input.required = Boolean(needed) && !names.length;
    note.hidden = !names.length || input.files.length > 0;
    fill(note, "Keeps ", el("bdi", null, el("strong", null, names.join(", "))), ", unless you choose another. ",
      el("button", { type: "button", class: "quiet", "aria-label": `Remove: ${label}`, onclick }, "Remove"));
  }
  input.addEventListener("change", show);
  show();
  const node = field(label, input, hint);
  input.after(note);
  const isList = !needed;
  const read = () => (!input.files.length ? kept : isList || input.files.length > 1 ? [...input.files] : input.files[0]);
  return { path, input, node, read };
}
