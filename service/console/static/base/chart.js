// A small line chart. Its figures also stand in a table or a sentence nearby, for screen readers.

import { el, svg } from "./dom.js";

const [WIDTH, HEIGHT] = [400, 260];
const [LEFT, RIGHT, TOP, BOTTOM] = [64, 384, 10, 216];

/** An axis with round ticks that takes in `values`. `least` is the finest step between ticks. */
export function axis(title, values, format, least = 1e-3) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const rough = Math.max((high - low) / 5, least);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= 0.999 * rough);
  const first = Math.floor(low / step + 1e-9);
  const steps = Math.max(Math.ceil(high / step - 1e-9) - first, 1);
  return { title, format, ticks: Array.from({ length: steps + 1 }, (_, place) => (first + place) * step) };
}

export const shareAxis = (title, most = 1) => axis(title, [0, most], (share) => `${Number((100 * share).toFixed(1))}%`);

export const timeOf = (text) => Date.parse(text.includes("T") ? `${text}Z` : text);

/** From the first of some `times` to the last. Their names are long, so the outer ones lean inwards. */
export function timeAxis(title, times) {
  const names = new Map([times[0], times[times.length >> 1], times.at(-1)].map((text) => [timeOf(text), text.slice(0, 10)]));
  const ticks = [...names.keys()];
  const isCentral = (tick) => Math.abs((tick - ticks[0]) / (ticks.at(-1) - ticks[0]) - 0.5) < 0.12;
  const anchor = (tick) => (tick === ticks[0] ? "start" : tick === ticks.at(-1) ? "end" : "middle");
  return { title, anchor, format: (tick) => names.get(tick), ticks: ticks.filter((tick) => anchor(tick) !== "middle" || isCentral(tick)) };
}

/**
 * A series is {name, kind, points}, and a point is {x, y, note, kind}. `kind` is a class of
 * charts.css. A point is drawn as a dot only if it has a note, which a pointer over it shows.
 */
export function chart(label, across, up, series) {
  const [x, y] = [scale(across, LEFT, RIGHT), scale(up, BOTTOM, TOP)];
  const text = (attributes, words) => svg("text", { "text-anchor": "middle", ...attributes }, words);
  const draw = ({ kind, points }) => svg("g", { class: `series ${kind}` },
    svg("polyline", { points: points.map((point) => `${x(point.x)},${y(point.y)}`).join(" ") }),
    points.filter(({ note }) => note).map((point) =>
      svg("circle", { cx: x(point.x), cy: y(point.y), r: 4, class: point.kind }, svg("title", null, point.note))));
  return el("figure", { class: "plot" },
    svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label },
      up.ticks.map((tick) => [
        svg("line", { x1: LEFT, x2: RIGHT, y1: y(tick), y2: y(tick) }),
        text({ x: LEFT - 6, y: y(tick), "text-anchor": "end" }, up.format(tick)),
      ]),
      across.ticks.map((tick) => text({ x: x(tick), y: BOTTOM + 14, "text-anchor": across.anchor?.(tick) ?? "middle" }, across.format(tick))),
      text({ x: (LEFT + RIGHT) / 2, y: HEIGHT - 9 }, across.title),
      text({ transform: `translate(8 ${(TOP + BOTTOM) / 2}) rotate(-90)` }, up.title),
      series.map(draw)),
    el("figcaption", null, series.map(({ name, kind }) => el("span", null, el("span", { class: `key series ${kind}` }), name))));
}

const scale = ({ ticks }, start, end) => (value) =>
  start + ((end - start) * (value - ticks[0])) / (ticks.at(-1) - ticks[0]);
