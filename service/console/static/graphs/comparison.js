// What `compare` found: its verdict, and a row for each model.

import { badge, el, muted, table } from "../base/dom.js";
import { count, duration, figure, title } from "../base/format.js";
import { worded } from "../base/wording.js";

export function comparison({ verdict, metric, repeats, models }) {
  const ran = models.filter((model) => !model.skipped);
  const quality = (split, kind) => ({
    title: title(split),
    kind,
    cell: ({ metrics, spread }) =>
      [figure(metrics[split]?.score), spread?.[split] && el("small", null, ` ± ${figure(spread[split].score)}`)],
  });
  const better = ({ type }) => verdict.better.includes(type) && badge(`beats ${verdict.baseline}`, "live");
  const runs = repeats > 1 ? `as the mean and spread of ${repeats} runs` : "from one run";
  return [
    el("p", { class: "notice good" }, verdict.text),
    ran.length > 0 && [
      table("Comparison", [
        { title: "Model", cell: (model) => [model.type, " ", better(model)] },
        quality("val", "number wide"),
        quality("test", "number"),
        { title: "Time", kind: "number", cell: ({ seconds }) => duration(seconds) },
        { title: "Memory", kind: "number", cell: ({ peak_mib: peak }) => `${count(Math.round(peak))} MiB` },
      ], ran),
      muted(`${title(metric)}, ${runs}. Time includes propagation.`),
    ],
    models.filter((model) => model.skipped).map(({ type, skipped }) =>
      el("p", { class: "notice" }, el("strong", null, type), ` was not run. ${worded(skipped)}`)),
  ];
}
