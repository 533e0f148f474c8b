// Numbers, times and the API's names, as a person reads them.

const NAMES = new Map(Object.entries({
  l2: "L2", macro_f1: "Macro F1", micro_f1: "Micro F1", f1: "F1", roc_auc: "ROC AUC",
  pr_auc: "PR AUC", r2: "R²", rmse: "RMSE", mae: "MAE", val: "Validation",
  micro_f1_top_k: "Micro F1, top k", precision_top_1_percent: "Top 1% precision",
  ndcg_at_20: "NDCG at 20", map_at_10: "MAP at 10", cpu_seconds: "Time on one core", seconds: "Time",
  url: "URL", ids_url: "URL of the ids", recomputed: "Predictions computed", l2_search: "L2 search",
  edge_rows: "Edge rows", self_loops: "Self loops", isolated: "Nodes without edges", min: "Least", max: "Most",
  merged_edges: "Edge rows that repeated a pair, and were merged",
  dropped_edges: "Edges to unknown nodes, dropped",
  later_edges: "Edges after “As of”, left out",
  undated_edges: "Edges without a time, dropped",
  empty_loops: "Self-loops of weight 0, left out",
  added_nodes: "Nodes taken from the edges",
  filled_values: "Missing values, filled and flagged",
  filtered_rows: "Rows that “Where” left out",
  padded_rows: "Short rows, padded with missing values",
  respelled_labels: "Labels read as a commoner spelling",
  title_lines: "Lines above a table, passed over",
  comment_lines: "Comment lines, passed over",
  empty_lines: "Empty rows, passed over",
}));

export const title = (name) =>
  NAMES.get(name) ?? name[0].toUpperCase() + name.slice(1).replace(/_mib$/, "").replaceAll("_", " ");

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

/** A time of the data, which has no zone. Midnight is left off. */
export const shortTime = (text) => text?.replace(/^(\d{4}-\d\d-\d\d)T00:00:00Z?$/, "$1");

export const period = ({ from, to }) => (from === to ? from : `${from} to ${to}`);

export function duration(seconds) {
  if (seconds < 60) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes} min ${Math.floor(seconds % 60)} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** The entries of a record that fit on a line, as pairs of a title and a text. */
export const plainEntries = (record) =>
  Object.entries(record ?? {}).map(([name, value]) => [title(name), plain(name, value)]).filter(([, text]) => text);

/** An entry as text, in the unit that its name ends with. Null if it is empty or nested. */
export function plain(name, value) {
  if (Array.isArray(value)) return value.map((one) => plain(name, one)).filter(Boolean).join(", ") || null;
  if (value == null || typeof value === "object") return null;
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value !== "number") return value;
  if (name.endsWith("_mib")) return `${count(Math.round(value))} MiB`;
  if (name.endsWith("seconds")) return duration(value);
  return Number.isInteger(value) ? count(value) : String(Number(value.toPrecision(4)));
}
