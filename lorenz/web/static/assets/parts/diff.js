// The edits that a tool call made, as unified diffs.

import { h } from "../dom.js";
import { plural, sum } from "../format.js";

const USUAL_LINES = 300;
const KINDS = { "+": "added", "-": "removed", " ": "same" };

/** {path, lines, added, removed, isNumbered}, of a timeline item's edit. */
export const fileOf = (edit) => (edit.file ??= parse(edit));

function parse({ path, patch }) {
  const file = { path, lines: [], added: 0, removed: 0, isNumbered: false };
  let old, next;
  for (const text of patch.split("\n")) {
    const kind = KINDS[text[0]];
    if (text.startsWith("@@")) {
      // It is bare if the agent did not say where in the file the edit is.
      const starts = /^@@ -(\d+)\S* \+(\d+)/.exec(text);
      [old, next, file.isNumbered] = [Number(starts?.[1]), Number(starts?.[2]), Boolean(starts)];
      if (file.lines.length) file.lines.push({ kind: "hunk", text: "⋯" });
    } else if (kind) {
      const numbers = file.isNumbered && { old: kind !== "added" && old++, next: kind !== "removed" && next++ };
      file.lines.push({ kind, text: text.slice(1), ...numbers });
      if (kind !== "same") file[kind]++;
    }
  }
  return file;
}

export const tally = (files) =>
  h(
    "span.tally",
    h("span.good", `+${sum(files, (file) => file.added)}`),
    h("span.bad", `−${sum(files, (file) => file.removed)}`),
  );

export function diffLines(file, key, folds) {
  const isWhole = folds.isOpen(`${key} whole`);
  const line = ({ kind, text, old, next }) =>
    h("div.diff-line", { class: kind }, h("i", old), h("i", next), h("span", text));
  file.shown ??= {};
  file.shown[isWhole] ??= h("div.diff-lines", (isWhole ? file.lines : file.lines.slice(0, USUAL_LINES)).map(line));
  const rest = file.lines.length - USUAL_LINES;
  return h(
    "div.diff",
    { class: !file.isNumbered && "unnumbered" },
    file.shown[isWhole],
    rest > 0 &&
      h("button.rest", folds.handle(`${key} whole`), isWhole ? "Show less" : `Show ${plural(rest, "more line")}`),
  );
}
