// What the token may do. An action that the server would refuse is never offered.

import { call, token } from "./api.js";

let known = null;

/** Marks a node that uploads, starts or cancels a job, or changes the live version. */
export function forWriters(node) {
  node.classList.add("for-writers");
  return node;
}

/** The server's `write` and `reason`, which are asked for once for each token. */
export async function access(signal, unasked = false) {
  if (!known || known.token !== token()) known = { ...(await call("GET", ["access"], { signal, unasked })), token: token() };
  document.body.dataset.access = known.write ? "write" : "read";
  document.getElementById("read-only").title = known.reason ?? "";
  return known;
}
