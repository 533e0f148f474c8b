// Numbers, times and the API's names, as a person reads them.

const NAMES = new Map(Object.entries({
  l2: "L2", macro_f1: "Macro F1", micro_f1: "Micro F1", f1: "F1", roc_auc: "ROC AUC",
  pr_auc: "PR AUC", r2: "R²", rmse: "RMSE", mae: "MAE", val: "Validation", type: "Model",
  micro_f1_top_k: "Micro F1, top k", precision_top_1_percent: "Top 1% precision",
}));

export const title = (name) =>
  NAMES.get(name) ?? name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

export const count = (value) => value?.toLocaleString("en");

export function figure(value) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size !== 0 && (size < 0.001 || size >= 1e9)) return value.toExponential(2);
  const digits = size >= 1000 ? 0 : 3;
  return value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

export const signed = (value) => (value < 0 ? "−" : "+") + figure(Math.abs(value));

export const percent = (share) => `${(100 * share).toFixed(1)}%`;

/** As `percent`, but one near 0 or 1 keeps two digits of its distance from there. */
export function probability(share) {
  const distance = Math.min(share, 1 - share);
  const digits = distance > 0 ? Math.min(Math.max(-Math.floor(Math.log10(distance)) - 1, 1), 4) : 1;
  return `${(100 * share).toFixed(digits)}%`;
}

export const moment = (text) =>
  new Date(text).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

export function duration(seconds) {
  if (seconds < 60) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes} min ${Math.floor(seconds % 60)} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** The entries of a record that fit on a line, as pairs of a title and a text. */
export const plainEntries = (record) =>
  Object.entries(record ?? {})
    .filter(([, value]) => value !== null && typeof value !== "object")
    .map(([name, value]) => [title(name), plain(value)]);

function plain(value) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value !== "number") return value;
  return Number.isInteger(value) ? count(value) : String(Number(value.toPrecision(4)));
}
