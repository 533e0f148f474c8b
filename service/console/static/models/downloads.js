// Buttons that save a file, and say so while it comes.

import { el, fill, guarded } from "../base/dom.js";

/** Each of `files` is a button's text, and a function that saves the file. */
export function downloads(files) {
  const outlet = el("div");
  const button = ([text, save]) => el("button", {
    type: "button",
    onclick: guarded(outlet, async () => {
      fill(outlet, el("p", { class: "muted", role: "status" }, "Downloading…"));
      await save();
      fill(outlet);
    }),
  }, text);
  return [el("p", { class: "actions" }, files.map(button)), outlet];
}
