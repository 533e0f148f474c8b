// Showing a record whatever it holds, so that a new entry of a report needs no change here.

import { el, facts, longTable } from "./dom.js";
import { plain, plainEntries, title } from "./format.js";

const isNested = (value) => value !== null && typeof value === "object";
const isFlat = (value) => !isNested(value) || (Array.isArray(value) && !value.some(isNested));

export const without = (record, keys) =>
  Object.fromEntries(Object.entries(record).filter(([key]) => !keys.includes(key)));

/** Its plain entries as a list, and each nested one under a heading. */
export function recordView(record) {
  const nested = Object.entries(record).filter(([, value]) => !isFlat(value) && Object.keys(value).length);
  return [facts(plainEntries(record)), nested.map(([key, value]) => [el("h3", null, title(key)), nestedView(title(key), value)])];
}

function nestedView(label, value) {
  if (Array.isArray(value)) return recordTable(label, value);
  if (Object.values(value).some(isFlat)) return recordView(value);
  return recordTable(label, Object.entries(value).map(([name, inner]) => ({ name, ...inner })));
}

/** A column for each plain entry that any record has. Only `narrow` ones show on a small screen. */
export function recordTable(label, records, { limit, narrow } = {}) {
  const text = (record, key) => (isFlat(record[key]) ? plain(key, record[key]) : null);
  const keys = [...new Set(records.flatMap(Object.keys))].filter((key) => records.some((record) => text(record, key)));
  const kindOf = (key) => (records.some((record) => typeof record[key] === "number") ? "number" : "");
  return longTable(label, keys.map((key) => ({
    title: title(key), kind: `${kindOf(key)} ${narrow && !narrow.includes(key) ? "wide" : ""}`, cell: (record) => text(record, key),
  })), records, limit);
}
