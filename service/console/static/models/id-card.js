// A card that takes an id and shows an answer for it. The address follows along, so that an answer
// can be shared, and Back returns to the last.

import { card, el, failure, field, fill } from "../base/dom.js";

/**
 * `keys` are the card's parts of the address, and the first is the id. `answer(asked, open)` gives
 * the content for their values. `open(asked)` shows other ones, and moves the focus to their heading.
 */
export function idCard(shown, { query, signal }, { title, label = "Id", action = "Look up", keys }, answer) {
  const input = el("input", { type: "text", required: true, autocomplete: "off", autocapitalize: "off", spellcheck: "false" });
  const outlet = el("div");
  const askedBy = (value) => Object.fromEntries(keys.map((key) => [key, value(key)]));
  let latest;

  async function show(asked) {
    const mine = (latest = Symbol());
    input.value = asked[keys[0]];
    const content = await answer(asked, open).catch(failure);
    return mine === latest && !signal.aborted ? fill(outlet, content) : null;
  }

  async function open(asked) {
    history.pushState(null, "", shown.amended(askedBy((key) => asked[key])));
    [...((await show(asked))?.querySelectorAll("h3[tabindex]") ?? [])].at(-1)?.focus();
  }

  const onsubmit = (event) => {
    event.preventDefault();
    open({ [keys[0]]: input.value });
  };
  if (query.has(keys[0])) show(askedBy((key) => query.get(key)));
  const form = el("form", { class: "inline", onsubmit }, field(label, input), el("button", { class: "primary" }, action));
  return { node: card(title, form, outlet), open };
}
