// Drawing a view again without moving the person who is using it.

const CONTROLS = "a, button, input, select, textarea, summary, [tabindex]";

/** What tells a control from the others in both drawings. */
const nameOf = (node) => `${node.tagName} ${node.ariaLabel ?? node.labels?.[0]?.textContent ?? node.textContent}`;

/** Notes the open folds, the focus and what is being typed. Gives a function that puts them back. */
export function notePlace(root) {
  const open = new Set([...root.querySelectorAll("details[open] > summary")].map(nameOf));
  const focused = root.contains(document.activeElement) ? document.activeElement : null;
  // Where the control itself is gone, the table or card that held it takes the focus.
  const names = [focused, focused?.parentElement.closest("[tabindex]")].filter(Boolean).map(nameOf);
  const top = scrollY;
  return () => {
    if (!root.isConnected) return;
    const controls = [...root.querySelectorAll(CONTROLS)];
    for (const node of controls) if (open.has(nameOf(node))) node.parentElement.open = true;
    const [same, around] = names.map((name) => controls.find((node) => nameOf(node) === name));
    if (same?.matches("input[type=text]")) same.value = focused.value;
    if (focused) (same ?? around ?? root).focus({ preventScroll: true });
    scrollTo(0, top);
  };
}
