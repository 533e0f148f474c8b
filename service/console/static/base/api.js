// Requests to the server that gave this page. Addresses are relative, so a proxy may add a prefix.

import { el, failure, field, muted } from "./dom.js";

const KEY = "hopline-token";
let asking = null;

export class Refusal extends Error {
  constructor(status, text) {
    let problem;
    try {
      problem = JSON.parse(text);
    } catch {
      // A proxy's page, which has no more to say.
    }
    const detail = problem?.detail ?? `The server answered with status ${status}.`;
    super(status ? detail : "The server doesn't answer. Is it still running?");
    Object.assign(this, { status, fields: problem?.fields });
  }
}

/** The token lasts as long as the tab, and travels only in the Authorization header. */
export const token = () => sessionStorage.getItem(KEY);

export function setToken(value) {
  if (value) sessionStorage.setItem(KEY, value);
  else sessionStorage.removeItem(KEY);
  dispatchEvent(new Event("tokenchange"));
}

function askForToken() {
  asking ??= new Promise((resolve) => {
    const input = el("input", {
      type: "password", required: true, autocomplete: "current-password",
      pattern: "\\s*[!-~]+\\s*", title: "Printable ASCII, with no spaces",
    });
    const onsubmit = (event) => {
      event.preventDefault();
      setToken(input.value.trim());
      dialog.close();
    };
    const onclose = () => {
      dialog.remove();
      asking = null;
      resolve(Boolean(token()));
    };
    const dialog = el("dialog", { "aria-labelledby": "token-title", onclose },
      el("form", { onsubmit },
        el("h2", { id: "token-title" }, "This server needs a token"),
        muted("Give its HOPLINE_TOKEN, or its HOPLINE_READ_TOKEN to look without changing anything."),
        token() && failure("The server refused that token."),
        field("Token", input, "It is kept until this tab is closed."),
        el("button", { class: "primary" }, "Continue")));
    setToken(null);
    document.body.append(dialog);
    dialog.showModal();
  });
  return asking;
}

/** One exchange. This is not `fetch`, which can't tell how far an upload has come. */
function exchange(method, address, { body, headers, signal, onprogress, responseType = "text" }, bearer) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const request = new XMLHttpRequest();
    const abort = () => request.abort();
    request.open(method, address);
    request.responseType = responseType;
    for (const [name, value] of Object.entries(headers ?? {})) request.setRequestHeader(name, value);
    if (bearer) request.setRequestHeader("Authorization", `Bearer ${bearer}`);
    if (onprogress) request.upload.onprogress = (event) => onprogress(event.loaded);
    request.onloadend = () => {
      signal?.removeEventListener("abort", abort);
      if (signal?.aborted) reject(signal.reason);
      else resolve({ status: request.status, text: request.response });
    };
    signal?.addEventListener("abort", abort);
    request.send(body);
  });
}

/** The status and text of an answer. If the server wants a token, this asks for it and goes on, unless `unasked`. */
export async function send(method, address, options = {}) {
  for (;;) {
    const bearer = token();
    const answer = await exchange(method, address, options, bearer);
    if (answer.status !== 401 || options.unasked) return answer;
    if (bearer === token() && !(await askForToken())) return answer;
  }
}

/** The JSON of a route under /v1, whose path is in `parts`. A refusal is thrown. */
export async function call(method, parts, { query = {}, json, ...options } = {}) {
  if (json !== undefined) {
    options.body = JSON.stringify(json);
    options.headers = { "Content-Type": "application/json", ...options.headers };
  }
  return parsed(await send(method, addressOf(parts, query), options));
}

function addressOf(parts, query) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null));
  return `v1/${parts.map(encodeURIComponent).join("/")}?${search}`;
}

/** Saves a route's answer as a file. A plain link could not carry the token. */
export async function download(parts, query, filename) {
  const { status, text: blob } = await send("GET", addressOf(parts, query), { responseType: "blob" });
  if (status !== 200) throw new Refusal(status, await blob?.text());
  const href = URL.createObjectURL(blob);
  el("a", { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export const get = (parts, query, signal) => call("GET", parts, { query, signal });

export const openApi = async (signal) => parsed(await send("GET", "openapi.json", { signal }));

function parsed({ status, text }) {
  if (status < 200 || status > 299) throw new Refusal(status, text);
  return JSON.parse(text);
}

/** Runs `step` again and again, until it gives false or the view is left. It outlasts an outage. */
export async function watch(signal, outlet, step, seconds = 1) {
  for (let more = true; more; ) {
    await new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
    if (signal.aborted) return;
    if (document.hidden) continue;
    try {
      more = await step();
      outlet.replaceChildren();
    } catch (error) {
      if (outlet.textContent !== error.message) outlet.replaceChildren(failure(error));
      more = error.status === 0 || error.status === 429 || error.status >= 500;
    }
  }
}
