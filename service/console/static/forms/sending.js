// Sending a job, after its files. This goes on when another view is opened, above which it shows.

import { call } from "../base/api.js";
import { el, fill, link, route } from "../base/dom.js";
import { editButton, faultText } from "./faults.js";
import { asSent, randomKey, sendFiles } from "./files.js";

// The same body keeps its key, so that sending it again after a lost answer makes no second job.
const keys = new Map();

/** While `formSignal` stands, the job's page is opened or its refusal thrown. After that, a notice says how it went. */
export async function sendJob(body, formSignal) {
  try {
    const job = await startJob(body);
    if (formSignal.aborted) report("good", "The job has started: ", link(`${job.kind} ${job.name}`, ["jobs", job.id]));
    else location.hash = route(["jobs", job.id]);
  } catch (error) {
    if (!formSignal.aborted || error.name === "AbortError") throw error;
    const fault = { detail: error.message, fields: error.fields };
    report("bad", "The job was not started. ", faultText(fault, body), " ", editButton(asSent(body), fault));
  }
}

export const startJob = (body) => withUploads(body, submit);

/** Sends the files that `value` names, and gives what `next` makes of it then. Meanwhile, leaving the page warns. */
export async function withUploads(value, next = (sent) => sent) {
  const [notice, sending] = [newNotice(), new AbortController()];
  addEventListener("beforeunload", (event) => event.preventDefault(), { signal: sending.signal });
  try {
    return await next(await sendFiles(value, (file) => upload(file, notice, sending)), sending.signal);
  } finally {
    notice.remove();
    sending.abort();
  }
}

const newNotice = () => document.getElementById("sending").appendChild(el("div", { class: "notice", role: "status", hidden: true }));

async function upload(file, notice, sending) {
  const progress = el("progress", { max: file.size || 1, value: 0 });
  const stop = el("button", { type: "button", onclick: () => sending.abort() }, "Stop the upload");
  fill(notice, el("label", null, "Uploading ", el("bdi", null, file.name), progress), stop).hidden = false;
  const onprogress = (bytes) => (progress.value = bytes);
  const options = { query: { filename: file.name }, body: file, onprogress, signal: sending.signal };
  return (await call("POST", ["uploads"], options)).address;
}

async function submit(json, signal) {
  const text = JSON.stringify(json);
  if (!keys.has(text)) keys.set(text, randomKey());
  const job = await call("POST", ["jobs"], { json, signal, headers: { "Idempotency-Key": keys.get(text) } });
  keys.delete(text);
  return job;
}

function report(kind, ...message) {
  const notice = newNotice();
  fill(notice, el("p", null, message), el("button", { type: "button" }, "Dismiss")).hidden = false;
  notice.classList.add(kind);
  notice.addEventListener("click", ({ target }) => target.closest("a, button") && notice.remove());
}
