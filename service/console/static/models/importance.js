// The features that a model leans on most.

import { bar, card, el, longTable, muted } from "../base/dom.js";
import { percent } from "../base/format.js";

export function importanceCard({ training: { importance } }) {
  if (!importance?.length) return null;
  return card("The most important features",
    muted("Each one's share of the importance of all features."),
    longTable("Features", [
      { title: "Feature", cell: ({ feature }) => el("bdi", null, feature) },
      { title: "", kind: "chart", cell: (one) => bar(one.importance / importance[0].importance) },
      { title: "Share", kind: "number", cell: (one) => percent(one.importance) },
    ], importance, 10));
}
