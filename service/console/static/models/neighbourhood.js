// An explanation as a drawing: the node in the middle, and a ring for each distance from it.

import { el, svg } from "../base/dom.js";
import { signed } from "../base/format.js";

const WIDTH = 560;
const HEIGHT = 430;
const OUTER = 180;
const LARGEST = 21;
const SMALLEST = 3;
const LETTERS = 11;

const sum = (values) => values.reduce((total, value) => total + value, 0);

/** `opener(share)` gives what a click on a node does, or null. A group's members are its first ring. */
export function neighbourhood(why, grouped, opener) {
  const points = layOut(why, grouped);
  const largest = Math.max(...why.nodes.map(({ contribution }) => Math.abs(contribution))) || 1;
  const line = (from, to, kind) => svg("line", { x1: from.x, y1: from.y, x2: to.x, y2: to.y, class: kind });
  const edges = why.edges.map(({ source, target }) => [points.get(source), points.get(target)]);
  const [centre, ...others] = points.values();
  const loose = others.filter((point) => !point.joined);
  const shorten = shortener([...points.values()].map(({ node }) => node));
  const dots = [...others, centre].map((point) => dot(point, shorten(point.node), largest, opener(point)));
  const picture = svg("svg", {
    viewBox: `${-WIDTH / 2} ${-HEIGHT / 2} ${WIDTH} ${HEIGHT}`, role: "group",
    "aria-label": `What adds most to the answer for ${why.node}`,
  },
  [...new Set(others.map(({ radius }) => radius))].map((r) => svg("circle", { r, class: "ring" })),
  edges.filter(([from, to]) => from && to).map(([from, to]) =>
    line(from, to, from.parent === to || to.parent === from ? "branch" : "edge")),
  loose.map((point) => line(centre, point, point.ring > 1 ? "loose" : "branch")),
  dots.map(({ circle }) => circle), dots.map(({ label }) => label));
  const key = (kind, text) => el("span", null, el("span", { class: `key ${kind}` }), text);
  return el("figure", { class: "neighbourhood" }, picture,
    el("figcaption", null, key("for", "raises it"), key("against", "lowers it"),
      el("span", null, `Area is the share${rings(why, grouped)}.`),
      loose.some((point) => point.ring > 1) && el("span", null, "A dotted line leads through nodes not shown.")));
}

function rings(why, grouped) {
  if (grouped) return ". The members are on the first ring, and each ring is a hop further";
  return why.nodes.some(({ hop }) => hop) ? ", and each ring a hop further" : "";
}

/** A radial tree. Each node hangs from the weightiest neighbour that is one hop nearer. */
function layOut(why, grouped) {
  const centre = { node: why.node, ring: 0, children: [] };
  const points = new Map([[grouped ? Symbol() : why.node, centre]]);
  for (const share of why.nodes) {
    // A group or a feature may be spelled like a node, and is another thing all the same.
    const [key, ring] = share.hop == null ? [Symbol(), 1] : [share.node, share.hop + grouped];
    if (ring === 0) Object.assign(centre, share);
    else points.set(key, { ...share, ring, children: [] });
  }
  const pairs = new Set(why.edges.flatMap(({ source, target }) =>
    [JSON.stringify([source, target]), JSON.stringify([target, source])]));
  const all = [...points.values()];
  for (const point of all.slice(1)) {
    const nearer = all.find((other) => other.ring === point.ring - 1 && pairs.has(JSON.stringify([other.node, point.node])));
    Object.assign(point, { joined: Boolean(nearer), parent: nearer ?? centre });
    point.parent.children.push(point);
  }
  const rings = [...new Set(all.map(({ ring }) => ring))].sort((a, b) => a - b);
  for (const point of all) point.radius = OUTER * (rings.indexOf(point.ring) / Math.max(rings.length - 1, 1)) ** 0.8;
  // A node needs the same length of arc on any ring, which further in is a wider angle.
  const width = (point) => Math.max(point.radius && 1 / point.radius, sum(point.children.map(width)));
  (function place(point, start, span) {
    point.angle = start + span / 2;
    const unit = span / sum(point.children.map(width));
    for (const child of point.children) {
      place(child, start, unit * width(child));
      start += unit * width(child);
    }
    point.x = point.radius * Math.cos(point.angle);
    point.y = point.radius * Math.sin(point.angle);
    point.outermost = point.ring === rings.at(-1) && point !== centre;
  })(centre, 0, 2 * Math.PI);
  return points;
}

/** Long ids, such as URLs, mostly start or end alike. What all of them share is the first to go. */
function shortener(names) {
  const long = names.map((name) => [...name]).filter((letters) => letters.length > LETTERS);
  const shared = (at) => Math.max(long[0]?.findIndex((_, place) => long.some((one) => at(one, place) !== at(long[0], place))) ?? 0, 0);
  const [head, tail] = [shared((one, place) => one[place]), shared((one, place) => one.at(-1 - place))];
  return (name) => {
    const letters = [...name];
    if (letters.length <= LETTERS) return name;
    const start = Math.min(head, Math.max(letters.length - tail - LETTERS + 2, 0));
    const end = start + LETTERS - (start ? 2 : 1);
    return `${start ? "…" : ""}${letters.slice(start, end).join("")}${end < letters.length ? "…" : ""}`;
  };
}

function dot({ node, contribution, ring, x, y, angle, outermost }, name, largest, onclick) {
  const r = Math.max(LARGEST * Math.sqrt(Math.abs(contribution ?? 0) / largest), ring ? SMALLEST : 7);
  // On the outer ring a name points outwards. Further in, that is where the edges are.
  const [across, down] = outermost ? [Math.cos(angle), Math.sin(angle)] : [0, 1];
  const anchor = across > 0.25 ? "start" : across < -0.25 ? "end" : "middle";
  const sign = contribution == null ? "" : contribution < 0 ? "against" : "for";
  const kind = `${ring ? "" : "centre"} ${onclick ? "opens" : ""}`;
  return {
    circle: svg("circle", { cx: x, cy: y, r, class: `dot ${sign} ${kind}`, onclick },
      svg("title", null, contribution == null ? node : `${node}: ${signed(contribution)}`)),
    label: svg("text", { x: x + (r + 5) * across, y: y + (r + 10) * down, "text-anchor": anchor, class: kind }, name),
  };
}
