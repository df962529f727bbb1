// A page changes under the pointer, so a click can land on a button that has only just arrived there.

import { redraw, toast } from "./app.js";

const SETTLING_MS = 700;
const unsettledSince = new WeakMap(); // Button -> when it came, moved, or began to mean something else.

/** The attribute of a button that must not be hit by accident. `meaning` names what it acts on. */
export const guarded = (meaning) => ({ "data-guard": meaning });

const positions = () =>
  new Map(
    [...document.querySelectorAll("[data-guard]")].map((node) => [
      node,
      { box: node.getBoundingClientRect(), meaning: node.dataset.guard },
    ]),
  );

function hasChanged(before, after) {
  if (!before || before.meaning !== after.meaning) return true;
  const [one, other] = [before.box, after.box];
  return Math.abs(one.top - other.top) > other.height / 2 || Math.abs(one.left - other.left) > other.width / 2;
}

/** Draw, and note which guarded buttons that has moved. */
export function drawWithClickGuard(draw) {
  const before = positions();
  draw();
  let hasMoved = false;
  for (const [node, position] of positions()) {
    if (hasChanged(before.get(node), position)) {
      unsettledSince.set(node, performance.now());
      hasMoved = true;
    }
    node.ariaDisabled = isUnsettled(node) ? "true" : null;
  }
  if (hasMoved) setTimeout(redraw, SETTLING_MS);
}

const isUnsettled = (node) => performance.now() - unsettledSince.get(node) < SETTLING_MS;

/** For the capturing phase. A key acts on the focused button, which keeps its meaning wherever it moves. */
export function ignoreStrayClick(event) {
  const node = event.target.closest("[data-guard]");
  const [isKey, isRepeat] = [event.detail === 0, event.detail > 1];
  if (!node || isKey || !(isRepeat || isUnsettled(node))) return;
  event.preventDefault();
  event.stopPropagation();
  if (!isRepeat) toast("That button had only just moved there, so nothing was done.", "warn");
}
