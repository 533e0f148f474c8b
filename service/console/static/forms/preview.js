// A question's examples, before any training. They are shown only while the form still asks that.

import { call, get, watch } from "../base/api.js";
import { el, fill, link } from "../base/dom.js";
import { examplesCard } from "../graphs/examples.js";
import { keptWith, leftOutCard } from "../graphs/left-out.js";
import { showFault } from "./faults.js";
import { startJob } from "./sending.js";
import { isSame } from "./state.js";

/** `body()` is the job that would train. `training` is a fieldset, which is offered with the examples. */
export function previewer(state, body, training, signal) {
  const [outlet, button] = [el("div", { tabindex: -1 }), el("button", { class: "primary" }, "Show the examples")];
  const asked = () => structuredClone({ graph: body().graph, question: body().question });
  let check = null; // {asked, job, isDone}

  function show(next, ...content) {
    if (check?.job && !check.isDone && check !== next) call("POST", ["jobs", check.job.id, "cancel"]).catch(() => {});
    check = next;
    fill(outlet, content);
    training.hidden = training.disabled = !check?.isDone;
    if (check?.isDone && document.activeElement === button) outlet.focus({ preventScroll: true });
    button.hidden = Boolean(check?.isDone);
  }

  function showReport(own, { report }) {
    const keep = (column) => el("button", {
      type: "button", "aria-label": `Keep ${column}`,
      onclick: () => {
        state.set("graph.keep_column", keptWith(state.get("graph.keep_column"), column));
        button.focus();
        button.click();
      },
    }, "Keep it");
    own.isDone = true;
    show(own, examplesCard(report), leftOutCard(report, keep));
  }

  async function start() {
    if (check) return;
    const [own, outage] = [{ asked: asked() }, el("div")];
    show(own);
    own.job = await startJob({ kind: "ingest", name: body().name, dry_run: true, ...own.asked }).catch((error) => {
      if (check === own) show(null);
      throw error;
    });
    watch(signal, outage, async () => {
      const job = await get(["jobs", own.job.id], {}, signal);
      if (check !== own) return false;
      const doing = job.state === "queued" ? "Waiting for a worker" : (job.progress.stage ?? "Starting");
      if (job.result) showReport(own, job.result.preview);
      else if (!job.finished) show(own, outage, el("p", { class: "notice", role: "status" }, `${doing}… `, link("The job", ["jobs", job.id]), " stores nothing."));
      else {
        own.job = null;
        show(null);
        showFault(outlet, job.error ?? { detail: "The job was cancelled." }, job.request);
      }
      return !job.finished;
    }, 0.4);
  }

  show(null);
  state.watch("", () => check && !isSame(check.asked, asked()) && show(null));
  return { outlet, button, start };
}
