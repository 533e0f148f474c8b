// The newest results of `compare` and `analyze` on a graph's page, and the way to start each.

import { get } from "../base/api.js";
import { card, el, failure, folded, jobButton, muted } from "../base/dom.js";
import { asksForLists } from "../base/question.js";
import { analysis } from "./analysis.js";
import { comparison } from "./comparison.js";

const STUDIES = [
  {
    newest: newestAnalysis, kind: "analyze", action: "Run an analysis", question: "Does the graph help?",
    about: "An analysis measures how alike neighbours' labels are, and the quality at each number of hops.",
    show: (found) => [el("p", { class: "notice good" }, found.verdict.text), folded("The figures", analysis(found))],
  },
  {
    newest: newestComparison, kind: "compare", action: "Pick models to compare", question: "Is the simple model enough?",
    about: "A comparison trains several models, and says which beat the simplest by more than noise.",
    show: (found) => [comparison(found), muted(`The task was ${found.task}.`)],
  },
];

/** `job(kind)` is the body of a job on this version of the graph. */
export async function studyCards(graph, job, signal) {
  async function studyCard({ newest, kind, action, question, about, show }) {
    const otherVersion = ({ version }) => version !== graph.version && muted(`This was found on version ${version} of the graph.`);
    const content = await newest(graph, signal).then((found) => (found ? [show(found), otherVersion(found.graph)] : muted(about)), failure);
    return card(question, content, el("p", null, jobButton(action, job(kind))));
  }
  const offered = STUDIES.filter(({ kind }) => (kind === "analyze" ? canAnalyze : canCompare)(graph));
  return el("div", { class: "columns" }, await Promise.all(offered.map(studyCard)));
}

async function newestComparison({ name }, signal) {
  try {
    return await get(["graphs", name, "comparison"], {}, signal);
  } catch (error) {
    if (error.status !== 404) throw error;
    return null;
  }
}

/** Only its job keeps an analysis, and a job outlasts a graph that is deleted and made again. */
async function newestAnalysis({ name, created }, signal) {
  const { jobs } = await get(["jobs"], { kind: "analyze", name, state: "succeeded", limit: 10 }, signal);
  return jobs.map(({ result }) => result).find((found) => found.verdict && found.graph.created === created);
}

export const canCompare = ({ report }) => !report.interactions && !asksForLists(report.question);

export const canAnalyze = ({ report }) => !report.documents && !report.tables && !report.interactions;
