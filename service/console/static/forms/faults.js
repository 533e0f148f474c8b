// Why a job failed or was refused, in the words of its form. A fault is {detail, fields}.

import { failure, fill, jobButton } from "../base/dom.js";
import { labelOf, worded } from "../base/wording.js";
import { FILES, isOwnFile } from "./files.js";
import { valueAt } from "./state.js";

/** What the form calls a field of the body. An upload has another label than a typed path. */
function formLabel(path, body) {
  const [, table] = path.match(/^(?:graph\.tables\.(.+)\.path)$/) ?? path.match(/^(?:remove_)?rows\.(.+)$/) ?? [];
  if (table) return `the file of ${table}`;
  const isUpload = FILES.has(path) && [valueAt(body, path) ?? "upload://"].flat().some(isOwnFile);
  return isUpload ? FILES.get(path).label : labelOf(path);
}

export const faultText = ({ detail }, body) => worded(detail, (path) => formLabel(path, body));

/** Leads to the form, filled in with `body`, and with the fields at fault marked. */
export function editButton(body, { fields = [] }) {
  const labels = [...new Set(fields.map((path) => `“${formLabel(path, body)}”`))];
  const text = labels.length ? `Change ${new Intl.ListFormat("en", { type: "disjunction" }).format(labels)}` : "Edit the job";
  return jobButton(text, body, "wraps", { fault: fields.join() || null });
}

/** Marks the controls at fault, and unfolds them. The one that is nearest to a field stands for it. */
export function markFields(form, fields) {
  const inputs = [...form.querySelectorAll("[data-path]")];
  const atFault = fields.map((field) => inputs.map(({ dataset }) => dataset.path)
    .filter((path) => `${field}.`.startsWith(`${path}.`)).sort().at(-1));
  for (const input of inputs) {
    input.ariaInvalid = atFault.includes(input.dataset.path) ? "true" : null;
    if (input.ariaInvalid) input.closest("details")?.setAttribute("open", "");
  }
}

/** `outlet` is in a form, whose fields are marked. */
export function showFault(outlet, fault, body) {
  fill(outlet, failure(faultText(fault, body)));
  const [, expression] = fault.detail.match(/^(target|among) = /) ?? [];
  if (outlet.closest("form")) markFields(outlet.closest("form"), expression ? [`question.${expression}`] : (fault.fields ?? []));
}
