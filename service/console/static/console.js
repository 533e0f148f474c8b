// The console's entry: shows the view that the address names, after its "#".

import { access } from "./base/access.js";
import { setToken, token } from "./base/api.js";
import { el, failure, fill, heading, muted } from "./base/dom.js";
import { notePlace } from "./base/place.js";
import { askPage, newJob } from "./forms/new-job.js";
import { graphList, graphPage } from "./graphs/graphs.js";
import { jobList, jobPage } from "./jobs/jobs.js";
import { modelList, modelPage } from "./models/models.js";

// For each section, its view without a name and its view with one.
const VIEWS = new Map([
  ["models", [modelList, modelPage]],
  ["graphs", [graphList, graphPage]],
  ["jobs", [jobList, jobPage]],
  ["ask", [askPage]],
  ["new", [newJob]],
]);

const main = document.getElementById("content");
const forget = document.getElementById("forget");
let visit = new AbortController();

/** `moveFocus` is for arriving at a view. Without it, the same view is drawn again in place. */
async function show(moveFocus = true) {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const [, section, name, search] = location.hash.match(/^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/);
  for (const item of document.querySelectorAll("header nav a")) {
    item.ariaCurrent = item.hash === `#/${section || "models"}` ? "page" : null;
  }
  main.ariaBusy = "true";
  let content;
  try {
    const view = VIEWS.get(section || "models")?.[name ? 1 : 0];
    const query = new URLSearchParams(search);
    await access(signal);
    content = view
      ? await view({ name: decodeURIComponent(name), query, signal, refresh: () => show(false) })
      : [heading("No such page"), muted("Choose a section above.")];
  } catch (error) {
    if (signal.aborted) return;
    const again = el("button", { type: "button", onclick: () => show() }, "Try again");
    content = [heading("This can't be shown"), failure(error), again];
  }
  if (signal.aborted) return;
  const restorePlace = notePlace(main);
  fill(main, content).ariaBusy = null;
  if (!moveFocus) return restorePlace();
  scrollTo(0, 0);
  main.querySelector("h1").focus({ preventScroll: true });
}

document.querySelector(".skip").addEventListener("click", (event) => {
  event.preventDefault(); // the "#" belongs to the views
  main.focus();
});
forget.addEventListener("click", () => {
  setToken(null);
  fill(main);
  show();
});
forget.hidden = !token();
addEventListener("tokenchange", () => {
  forget.hidden = !token();
  // A token may be asked for in the middle of a view. If this one is wrong, it is asked for again.
  if (token()) access().catch(() => {});
  else delete document.body.dataset.access;
});
addEventListener("hashchange", () => show());
show(false);
