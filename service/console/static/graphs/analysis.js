// What `analyze` found: the graph's homophily and spectrum, and the quality by hop count.

import { bar, card, facts, muted, table } from "../base/dom.js";
import { figure, title } from "../base/format.js";

export function analysis({ edge_homophily: homophily, largest_eigenvalue: largest, converged, metric, sweep }) {
  const score = (hops, loops) =>
    sweep.find((one) => one.hops === hops && (one.self_loops !== "none") === loops)?.metrics?.val?.score;
  const columns = (name, loops) => [
    { title: name, kind: "number", cell: (hops) => figure(score(hops, loops)) },
    { title: "", kind: "chart wide", cell: (hops) => bar(Math.max(score(hops, loops), 0)) },
  ];
  return [
    facts([
      ["Edge homophily", figure(homophily)],
      ["Largest eigenvalue, with self-loops", figure(largest.loops)],
      ["Largest eigenvalue, without", figure(largest.no_loops)],
    ], "tiles"),
    !converged && muted("The eigenvalues had not converged, and are lower bounds."),
    sweep.length > 0 && card("Quality by hop count",
      table("Quality by hop count", [
        { title: "Hops", cell: String }, ...columns("With self-loops", true), ...columns("Without", false),
      ], [...new Set(sweep.map(({ hops }) => hops))].sort((a, b) => a - b)),
      muted(`${title(metric)} of SGC on the validation split.`)),
  ];
}
