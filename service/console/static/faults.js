// Why a job failed or was refused, in the words of its form. A fault is {detail, fields}.

import { forWriters } from "./access.js";
import { el, linkButton } from "./dom.js";
import { FILES, labelOf, valueAt } from "./options.js";

/** What the form calls a field of the body. An upload has another label than a typed path. */
function formLabel(path, body) {
  const isUpload = FILES.has(path) && String(valueAt(body, path) ?? "upload://").includes("upload://");
  return isUpload ? FILES.get(path)[0] : labelOf(path);
}

/** The detail, with each field that it names, as in `graph.id_column`, under its label. */
export function worded({ detail, fields = [] }, body) {
  const isField = (text) => fields.includes(text) || /^(graph|propagation|model)\.[a-z0-9_]+$/.test(text);
  return detail.split(/(`[a-z0-9_.]+`)/).map((piece) =>
    (piece.startsWith("`") && isField(piece.slice(1, -1)) ? el("strong", null, `“${formLabel(piece.slice(1, -1), body)}”`) : piece));
}

/** Leads to the form, filled in with `body`, and with the fields at fault marked. */
export function editButton(body, { fields = [] }) {
  const labels = fields.map((path) => `“${formLabel(path, body)}”`);
  const text = labels.length ? `Change ${new Intl.ListFormat("en", { type: "disjunction" }).format(labels)}` : "Edit the job";
  return forWriters(linkButton(text, ["new"], { body: JSON.stringify(body), fault: fields.join() || null }, "wraps"));
}

/** Marks the options at fault, and unfolds them. */
export function markFields(options, fields) {
  for (const { path, input } of options) {
    const atFault = fields.some((field) => `${field}.`.startsWith(`${path}.`));
    input.ariaInvalid = atFault ? "true" : null;
    if (atFault) input.closest("details")?.setAttribute("open", "");
  }
}
