// Linked tables as a drawing: the predicted table on top, and each row a link further from it.

import { el, svg } from "./dom.js";

const [BOX_WIDTH, BOX_HEIGHT, ACROSS, DOWN, MARGIN] = [148, 54, 168, 150, 4];
const BOW = 40;
const LETTERS = 17;

const shorten = (text) => ([...text].length > LETTERS ? `${[...text].slice(0, LETTERS - 1).join("")}…` : text);

/** A table is {name, note, implied}, and a link is {table, column, to}. */
export function tableMap(tables, links, predict) {
  const rows = layOut(tables, links, predict);
  const width = ACROSS * Math.max(...rows.map((row) => row.length)) + 2 * MARGIN;
  const height = DOWN * (rows.length - 1) + BOX_HEIGHT + BOW + 2 * MARGIN;
  const boxes = new Map(rows.flatMap((row, down) => row.map((table, across) => [table.name, {
    ...table, x: width / 2 + ACROSS * (across - (row.length - 1) / 2), y: MARGIN + BOX_HEIGHT / 2 + DOWN * down,
  }])));
  const arrows = [...Map.groupBy(links, ({ table, to }) => JSON.stringify([table, to])).values()].map((same) => {
    const [from, to] = [boxes.get(same[0].table), boxes.get(same[0].to)];
    const hasReverse = links.some((link) => link.table === to.name && link.to === from.name);
    return arrow(from, to, same.map(({ column }) => column).join(", "), hasReverse);
  });
  const picture = svg("svg", {
    viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "The tables and their links",
    style: { width: `${width}px`, minWidth: `${0.6 * width}px` },
  },
  svg("marker", { id: "arrowhead", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 6, markerHeight: 6, orient: "auto" },
    svg("path", { d: "M0 0 8 4 0 8z" })),
  arrows.map(({ line }) => line), [...boxes.values()].map((table) => box(table, predict)), arrows.map(({ label }) => label));
  return el("figure", { class: "table-map" },
    el("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": "Drawing of the tables" }, picture),
    el("figcaption", null, "An arrow leads from a column to the table whose ids it holds. The filled table gets the predictions.",
      tables.some(({ implied }) => implied) && " A dashed table has no file, and only links name it."));
}

/** Breadth first, so that a table stands below the one that leads to it. Unlinked ones come last. */
function layOut(tables, links, predict) {
  const left = new Map(tables.map((table) => [table.name, table]));
  const take = (names) => [...new Set(names)].filter((name) => left.has(name)).map((name) => {
    const table = left.get(name);
    left.delete(name);
    return table;
  });
  const linkedTo = ({ name }) => links.flatMap(({ table, to }) => (table === name ? [to] : to === name ? [table] : []));
  const rows = [];
  for (let row = take([predict]); row.length || left.size; row = take(row.flatMap(linkedTo))) {
    if (!row.length) row = take([left.keys().next().value]);
    rows.push(row);
  }
  return rows;
}

function box({ name, note, implied, x, y }, predict) {
  return svg("g", { class: `box ${name === predict ? "predicted" : ""} ${implied ? "implied" : ""}` },
    svg("title", null, name),
    svg("rect", { x: x - BOX_WIDTH / 2, y: y - BOX_HEIGHT / 2, width: BOX_WIDTH, height: BOX_HEIGHT, rx: 8 }),
    svg("text", { x, y: note ? y - 9 : y, class: "name" }, shorten(name)),
    note && svg("text", { x, y: y + 11 }, note));
}

/** A curve between two rows, or a bow below the boxes of one row. */
function arrow(from, to, columns, hasReverse) {
  const down = Math.sign(to.y - from.y);
  const towards = Math.max(Math.min((to.x - from.x) / 6, 50), -50);
  // Two tables that link to each other, or a table and itself, need ends that are apart.
  const aside = from === to ? 24 : hasReverse ? 20 * down : 0;
  const start = { x: from.x + towards + aside, y: from.y + ((down || 1) * BOX_HEIGHT) / 2 };
  const end = { x: to.x - towards + (from === to ? -aside : aside), y: to.y - ((down || -1) * BOX_HEIGHT) / 2 };
  const bend = down ? (start.y + end.y) / 2 : start.y + (from.x < to.x ? 0.65 * BOW : BOW);
  // A name stands nearer the lower table, where the curves are further apart and no bows are.
  const t = 0.5 + (hasReverse && down < 0 ? 0.05 : 0.2 * down);
  const along = (a, b, c, d) => (1 - t) ** 3 * a + 3 * t * (1 - t) * ((1 - t) * b + t * c) + t ** 3 * d;
  const place = { x: along(start.x, start.x, end.x, end.x), y: along(start.y, bend, bend, end.y) };
  return {
    line: svg("path", { class: "link", "marker-end": "url(#arrowhead)", d: `M${start.x} ${start.y} C${start.x} ${bend} ${end.x} ${bend} ${end.x} ${end.y}` }),
    label: svg("text", { ...place, class: "column" }, svg("title", null, columns), shorten(columns)),
  };
}
