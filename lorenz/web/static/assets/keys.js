// Keyboard shortcuts.

import { app, redraw } from "./app.js";

export const SHORTCUTS = [
  ["1 2 3", "Overview, History, System"],
  ["/", "Search, or write to the agent"],
  ["j k", "Next or previous issue, file or step"],
  ["Enter", "Open it"],
  ["l b s", "Land it, send it back, answer it"],
  ["x a L", "Select it, select all that are ready, land the selected"],
  ["c d m", "An issue's conversation, changes, timeline"],
  ["]", "The next issue to review"],
  ["↑ ↓", "From a line's number to the next. Enter comments on it"],
  ["Ctrl+Enter", "Finish a comment, or confirm a dialog"],
  ["n", "New issue, on a local board"],
  ["t", "Light or dark"],
  ["?", "This list"],
];

export function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || app.dialog) return;
  if (event.target.matches("input, textarea, select")) {
    if (event.key !== "Escape") return;
    event.target.blur();
    event.target.closest("article")?.querySelector("[data-stop]")?.focus();
    return;
  }
  const key = CSS.escape(event.key);
  const ofRow = event.target.closest("article")?.querySelector(`[data-row-key="${key}"]`);
  const target = ofRow ?? document.querySelector(`[data-key="${key}"]`);
  if (target) target.matches("input, textarea") ? target.focus() : target.click();
  else if (event.key === "j" || event.key === "k") step(event.key === "j" ? 1 : -1);
  else return;
  event.preventDefault();
  redraw();
}

const stops = () => [...document.querySelectorAll("[data-stop]")];
const isBefore = (stop, node) => stop.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING;
let last = null; // The stop that last had the focus, or is just before it: {main, index}.

/** A row goes once it has been dealt with, and takes the focus along. `j` then goes on from its place. */
export function onFocus({ target }) {
  const main = target.closest("main");
  const index = stops().findLastIndex((stop) => stop === target || isBefore(stop, target));
  if (main) last = { main, index };
}

function step(by) {
  const [all, focused] = [stops(), document.activeElement];
  if (focused === document.body) {
    const nearest = last?.main.isConnected ? last.index - (by < 0) : 0;
    return all[Math.max(0, Math.min(nearest, all.length - 1))]?.focus();
  }
  const ahead = all.find((stop) => stop !== focused && !isBefore(stop, focused));
  (by > 0 ? ahead : (all.findLast((stop) => isBefore(stop, focused)) ?? all[0]))?.focus();
}
