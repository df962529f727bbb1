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
    if (event.key === "Escape") event.target.blur();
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

function step(by) {
  const stops = [...document.querySelectorAll("[data-stop]")];
  const focused = document.activeElement;
  const isBehind = (stop) => stop.compareDocumentPosition(focused) & Node.DOCUMENT_POSITION_FOLLOWING;
  const ahead = stops.find((stop) => stop !== focused && !isBehind(stop));
  (by > 0 ? ahead : (stops.findLast(isBehind) ?? stops[0]))?.focus();
}
