// Choosing files. Each file that the form holds has a row, and a choice replaces only that row.

import { badge, el, field, fill } from "../base/dom.js";
import { addressOf, fileName, isChosen } from "./files.js";

/** `read()` gives the addresses that are held, and `write` is given all of them after a change. */
export function filePicker({ path, label, hint, needed, many }, read, write) {
  const node = el("div");

  function change(held, place) {
    write(held);
    draw();
    const inputs = node.querySelectorAll("input");
    (inputs[place] ?? inputs[0]).focus();
  }

  const input = (place, attributes) => el("input", {
    type: "file", multiple: many, "data-path": path, ...attributes,
    onchange: ({ target }) => target.files.length && change(withFiles(read(), place, [...target.files]), place),
  });
  const asButton = (text, control) => el("span", { class: "button quiet picks" }, text, control);

  function draw() {
    const held = read();
    const first = input(0, { required: needed && !held.length });
    const box = field(label, first, hint);
    fill(node, box);
    if (!held.length) return node;
    const rows = held.map((address, place) => {
      const name = fileName(address);
      const onclick = () => change(held.toSpliced(place, 1), place);
      return el("li", null, el("span", null, el("bdi", null, name), " ", isChosen(address) && badge("new", "good")),
        asButton("Replace", place ? input(place, { "aria-label": `Replace ${name}` }) : first),
        el("button", { type: "button", class: "quiet", "aria-label": `Remove ${name}`, onclick }, "Remove"));
    });
    box.firstChild.after(el("ul", { class: "files", "aria-label": `Files of: ${label}` }, rows,
      many && el("li", null, asButton("Add another", input(held.length, { "aria-label": `Add to: ${label}` })))));
    return node;
  }
  return draw();
}

/** A file with the name of one that is held is a correction of that one, wherever it was chosen. */
function withFiles(held, place, files) {
  const corrected = held.map((address) => {
    const same = files.findIndex(({ name }) => name === fileName(address));
    return same < 0 ? address : addressOf(...files.splice(same, 1));
  });
  const replaces = files.length > 0 && corrected[place] === held[place];
  return corrected.toSpliced(place, replaces ? 1 : 0, ...files.map(addressOf));
}
