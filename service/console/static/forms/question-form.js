// Putting a question. The lists and the expressions below them show the same two options.

import { card, el, field, fill, muted } from "../base/dom.js";
import { amongWords, inSql, sayBack, targetWords } from "../base/question.js";
import { bound, choiceControl, textControl } from "./controls.js";
import { SUGGESTION, tablesOf } from "./suggesting.js";

const [ENTITY, TARGET, AMONG, HORIZON] = ["graph.predict", "question.target", "question.among", "question.horizon"];
const WINDOWS = ["30d", "90d", "1y"];

export function questionPart(state) {
  const events = (entity = state.get(ENTITY)) => (state.get(SUGGESTION)?.events ?? [])
    .filter((one) => one.entity === entity && one.table in tablesOf(state));
  const onward = (table, from) => Object.entries(tablesOf(state)[table].links ?? {}).filter(([, to]) => to !== from).map(([column]) => inSql(column));
  // What an event links to can be ranked, and so can what its own rows do, as an order's lines.
  const items = ({ entity, table }) => [
    ...onward(table, entity),
    ...events(table).flatMap((part) => onward(part.table, table).map((column) => `${part.path}.${column}`)),
  ];
  const targets = (entity) => events(entity).flatMap(({ path, amounts, ...event }) => [
    `count(${path}) = 0`, `count(${path}) > 0`, `count(${path})`,
    ...amounts.map((column) => `sum(${path}.${column})`), ...items(event).map((item) => `distinct(${path}.${item})`),
  ]);
  const amongs = (entity) => events(entity).flatMap(({ path }) => WINDOWS.map((window) => `count(${path}, ${window}) > 0`));
  const entities = () => [...new Set(Object.values(tablesOf(state)).flatMap(({ links }) => Object.values(links ?? {})))];
  const typed = () => "as typed below";
  const lists = new Map([
    [ENTITY, choiceControl(() => entities().map((name) => [name, name]))],
    [AMONG, choiceControl(() => [[undefined, "all of them"], ...amongs().map((one) => [one, amongWords(one)])], typed)],
    [TARGET, choiceControl(() => targets().map((one) => [one, targetWords(one)]), typed)],
  ]);
  const list = (label, path, hint) => field(label, bound(state, path, lists.get(path)), hint);
  const text = (label, path, hint, attributes) => field(label, bound(state, path, textControl(attributes)), hint);
  const said = el("div", { "aria-live": "polite" });
  let entity = state.get(ENTITY);

  /** What was picked for another entity makes way for the first choice. What was typed stays. */
  function followEntity() {
    const earlier = entity;
    entity = state.get(ENTITY);
    const isOpen = !state.get(TARGET) || (entity !== earlier && targets(earlier).includes(state.get(TARGET)));
    if (isOpen && targets().length) {
      if (!state.get(AMONG) || amongs(earlier).includes(state.get(AMONG))) state.set(AMONG, amongs()[1]);
      state.set(TARGET, targets()[0]);
      state.set(HORIZON, state.get(HORIZON) ?? "30d");
    }
    for (const [path, { show }] of lists) show(state.get(path));
  }

  function say() {
    const { question = {} } = state.body([TARGET, AMONG, HORIZON]);
    const isWhole = state.get(ENTITY) && question.target && question.horizon;
    fill(said, isWhole ? el("p", { class: "question" }, sayBack(state.get(ENTITY), question)) : muted("Read the tables above, and the choices appear here."));
  }

  const node = card("The question",
    el("div", { class: "fields four" },
      list("Ask about", ENTITY), list("Which of them", AMONG), list("Predict", TARGET),
      text("In the next", HORIZON, "As in 30d, 12h or 1y.", { required: true })),
    el("div", { class: "fields two" },
      text("Among", AMONG, "SQL over the past, as in count(orders, 90d) > 0.", { class: "code" }),
      text("Target", TARGET, "SQL over the time ahead, with count, sum, mean, min and max. Or distinct of a link, for ranked lists.", { class: "code", required: true })),
    said);
  for (const path of [ENTITY, "graph.tables"]) state.watch(path, followEntity);
  state.watch("", say);
  say();
  return { node, paths: () => [ENTITY, TARGET, AMONG, HORIZON] };
}
