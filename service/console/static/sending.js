// Sending a job, after its files. This goes on when another view is opened, above which it shows.

import { call } from "./api.js";
import { el, fill, link, route } from "./dom.js";
import { editButton, worded } from "./faults.js";
import { bodyOf } from "./options.js";

// A file is sent once, though the options around it may take several tries.
const addresses = new WeakMap();
// The same body keeps its key, so that sending it again after a lost answer makes no second job.
const keys = new Map();

/**
 * `pairs` are the paths and values of a job's body, and a value may hold files. While `formSignal`
 * stands, the job's page is opened or its refusal thrown. After that, a notice says how it went.
 */
export async function sendJob(pairs, formSignal) {
  const [notice, sending] = begin();
  const { signal } = sending;
  try {
    for (const file of pairs.flatMap(([, value]) => value)) {
      if (file instanceof File && !addresses.has(file)) await upload(file, notice, sending);
    }
    const job = await submit(sent(pairs), signal);
    if (formSignal.aborted) return report(notice, "good", "The job has started: ", link(`${job.kind} ${job.name}`, ["jobs", job.id]));
    location.hash = route(["jobs", job.id]);
  } catch (error) {
    if (formSignal.aborted && !signal.aborted) {
      const fault = { detail: error.message, fields: error.fields };
      return report(notice, "bad", "The job was not started. ", worded(fault, sent(pairs)), " ", editButton(sent(pairs), fault));
    }
    notice.remove();
    throw error;
  } finally {
    sending.abort();
  }
  return notice.remove();
}

/** The addresses of files that are needed before their job is. */
export async function uploadFiles(files) {
  const [notice, sending] = begin();
  try {
    for (const file of files) {
      if (!addresses.has(file)) await upload(file, notice, sending);
    }
  } finally {
    notice.remove();
    sending.abort();
  }
  return files.map((file) => addresses.get(file));
}

/** A notice above the views, and what ends the sending. Until then, leaving the page warns. */
function begin() {
  const notice = el("div", { class: "notice", role: "status", hidden: true });
  const sending = new AbortController();
  document.getElementById("sending").append(notice);
  addEventListener("beforeunload", (event) => event.preventDefault(), { signal: sending.signal });
  return [notice, sending];
}

/** The body, with each file's address in its place. Files that were not sent are left out. */
function sent(pairs) {
  const named = (value) => (value instanceof File ? addresses.get(value) : value);
  return bodyOf(pairs.map(([path, value]) =>
    [path, Array.isArray(value) ? value.map(named).filter((one) => one !== undefined) : named(value)]));
}

async function upload(file, notice, sending) {
  const progress = el("progress", { max: file.size || 1, value: 0 });
  const stop = el("button", { type: "button", onclick: () => sending.abort() }, "Stop the upload");
  fill(notice, el("label", null, "Uploading ", el("bdi", null, file.name), progress), stop).hidden = false;
  const onprogress = (bytes) => (progress.value = bytes);
  const options = { query: { filename: file.name }, body: file, onprogress, signal: sending.signal };
  addresses.set(file, (await call("POST", ["uploads"], options)).address);
}

async function submit(json, signal) {
  const text = JSON.stringify(json);
  if (!keys.has(text)) keys.set(text, crypto.getRandomValues(new Uint32Array(4)).join("-"));
  const job = await call("POST", ["jobs"], { json, signal, headers: { "Idempotency-Key": keys.get(text) } });
  keys.delete(text);
  return job;
}

function report(notice, kind, ...message) {
  const onclick = ({ target }) => target.closest("a, button") && notice.remove();
  fill(notice, el("p", null, message), el("button", { type: "button" }, "Dismiss")).hidden = false;
  notice.classList.add(kind);
  notice.addEventListener("click", onclick);
}
