// What ingest found in linked tables: their rows and times, and how many links found their row.

import { card, el, longTable, muted } from "../base/dom.js";
import { count, title } from "../base/format.js";
import { tableMap } from "../base/table-map.js";

export function linkedCard({ tables, links, predict, now }) {
  const named = (text) => el("bdi", null, text);
  const size = (key, kind = "number") => ({ title: title(key), kind, cell: (one) => count(one[key]) });
  const time = (table) => table.time_column ?? (table.time_link && `that of ${table.time_link}`);
  const boxes = tables.map(({ name, rows, from_links: implied }) => ({ name, implied, note: `${count(rows)} rows` }));
  return card("Tables and links",
    tableMap(boxes, links, predict),
    longTable("Tables", [
      { title: "Table", cell: ({ name }) => named(name) },
      size("rows"), size("features", "number wide"),
      { title: "Time", kind: "text", cell: time },
      { title: "From", kind: "whole wide", cell: ({ first }) => first },
      { title: "To", kind: "whole wide", cell: ({ last }) => last },
    ], tables),
    now && muted(`Every predicted row sees the tables as of ${now}.`),
    links.length > 0 && [el("h3", null, "How many rows of each link found their id"), longTable("Links", [
      { title: "Link", cell: ({ table, column }) => [named(table), ".", el("wbr"), named(column)] },
      { title: "To", kind: "text wide", cell: ({ to }) => named(to) },
      size("matched"), size("empty"), size("unknown"),
    ], links)]);
}
