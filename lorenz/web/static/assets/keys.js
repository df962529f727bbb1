// Keyboard shortcuts.

import { app, redraw } from "./app.js";

export const SHORTCUTS = [
  ["1 2 3", "Overview, History, System"],
  ["/", "Search, or write to the agent"],
  ["j k", "Next or previous issue, turn or step"],
  ["Enter", "Open it"],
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
  const target = document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (target) target.matches("input, textarea") ? target.focus() : target.click();
  else if (event.key === "j" || event.key === "k") step(event.key === "j" ? 1 : -1);
  else return;
  event.preventDefault();
  redraw();
}

function step(by) {
  const stops = [...document.querySelectorAll("[data-stop]")];
  const here = stops.indexOf(document.activeElement);
  stops[here < 0 ? 0 : here + by]?.focus();
}
