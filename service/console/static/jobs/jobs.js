// Watching and cancelling jobs. A change is written into what is there, so focus stays put.

import { forWriters } from "../base/access.js";
import { call, get, watch } from "../base/api.js";
import { badge, card, el, failure, fill, folded, guarded, heading, jobButton, json, link, nothingYet, table } from "../base/dom.js";
import { duration, moment } from "../base/format.js";
import { editButton, faultText } from "../forms/faults.js";
import { result } from "./result.js";

const PAGE = 50;
const unfinished = (job) => job.state === "queued" || job.state === "running";

/** The parts of a page that follow one job, and `update`, which tells them of a change. */
function follower(job, outlet, changed = () => {}) {
  const state = el("span", { tabindex: -1 });
  const stage = el("span");
  const progress = el("progress", { "aria-label": `Progress of ${job.kind} ${job.name}` });
  const time = el("span");
  const cancel = forWriters(el("button", {
    type: "button",
    "aria-label": `Cancel ${job.kind} ${job.name}`,
    onclick: guarded(outlet, async () => {
      update(await call("POST", ["jobs", job.id, "cancel"]));
      state.focus();
    }),
  }, "Cancel"));
  let shown;

  function update(now) {
    if (shown && !unfinished(shown)) return; // an answer that was overtaken
    const { done, total } = now.progress;
    const running = now.state === "running";
    if (now.state !== shown?.state) fill(state, badge(now.state));
    stage.textContent = running ? now.progress.stage : "";
    progress.hidden = !running;
    if (total) Object.assign(progress, { max: total, value: done });
    else progress.removeAttribute("value");
    const seconds = (new Date(now.finished ?? Date.now()) - new Date(now.started)) / 1000;
    time.textContent = now.started ? duration(Math.max(seconds, 0)) : "";
    cancel.hidden = !unfinished(now);
    changed((shown = now));
  }
  update(job);
  return { job, state, stage, progress, time, cancel, update };
}

export async function jobList({ query, signal }) {
  const fetchPage = () => get(["jobs"], { limit: PAGE, cursor: query.get("cursor") }, signal);
  const [outage, outlet, list] = [el("div"), el("div"), el("div")];
  const columns = [
    { title: "Job", cell: ({ job }) => link(`${job.kind} ${job.name}`, ["jobs", job.id]) },
    { title: "State", cell: (one) => el("div", { class: "status" }, one.state, one.progress, one.stage) },
    { title: "Submitted", kind: "whole wide", cell: ({ job }) => moment(job.created) },
    { title: "Time", kind: "number wide", cell: (one) => one.time },
    { title: el("span", { class: "unseen" }, "Action"), kind: "number", cell: (one) => one.cancel },
  ];
  let followers = null;

  function show({ jobs, next }) {
    if (followers?.map(({ job }) => job.id).join() === jobs.map(({ id }) => id).join()) {
      jobs.forEach((job, index) => followers[index].update(job));
      return true;
    }
    const focused = list.contains(document.activeElement) && document.activeElement;
    const known = new Map(followers?.map((one) => [one.job.id, one]));
    followers = jobs.map((job) => known.get(job.id) ?? follower(job, outlet));
    fill(list, jobs.length === 0 ? nothingYet("jobs") : el("div", { class: "card" },
      table("Jobs", columns, followers), next && el("p", null, link("Older jobs", ["jobs"], { cursor: next }))));
    if (focused) ([...list.querySelectorAll("a")].find((a) => a.href === focused.href) ?? focused).focus();
    return true;
  }
  show(await fetchPage());
  watch(signal, outage, async () => show(await fetchPage()));
  return [heading("Jobs", "Newest first.", jobButton("New job", null, "primary")), outage, outlet, list];
}

export async function jobPage({ name: id, signal }) {
  const job = await get(["jobs", id], {}, signal);
  const [outage, outlet, stages, end] = [el("div"), el("div"), el("ol", { class: "stages" }), el("div")];
  const one = follower(job, outlet, (now) => {
    const { finished, stage } = now.progress;
    fill(stages, finished.map((name) => el("li", { class: "done" }, name)),
      stage && el("li", { class: now.state === "succeeded" ? "done" : now.state }, stage));
    const text = JSON.stringify([now.error, now.state]);
    if (end.dataset.shown !== text) fill(end, now.error && jobError(now), now.result && result(now.result));
    end.dataset.shown = text;
  });
  if (unfinished(job)) {
    watch(signal, outage, async () => {
      const now = await get(["jobs", id], {}, signal);
      one.update(now);
      return unfinished(now);
    });
  }
  return [
    heading(`${job.kind} ${job.name}`, `Job ${job.id} · ${moment(job.created)}`,
      jobButton("Edit as a new job", job.request), one.cancel),
    outage, outlet,
    card("Progress",
      el("div", { class: "status" }, el("span", { role: "status" }, one.state), one.time, one.progress), stages),
    end,
    el("div", { class: "card plain" }, folded("The request, as JSON", json(job.request))),
  ];
}

function jobError({ error, state, attempt, request }) {
  if (state !== "failed") {
    return el("p", { class: "notice warn" }, `An attempt failed, of ${attempt} so far: ${faultText(error, request)}`);
  }
  return [failure(faultText(error, request)), error.fields.length > 0 && el("p", null, editButton(request, error))];
}
