// Unified diffs.

import { h } from "../dom.js";
import { plural, sum } from "../format.js";
import { icon } from "./icons.js";
import { banner, empty } from "./widgets.js";

const USUAL_LINES = 300;
const FILES_OPEN_AT_FIRST = 10;
const KINDS = { "+": "added", "-": "removed", " ": "same" };
const parsed = new WeakMap(); // Whatever holds a patch -> its files.

/** A list of {path, lines, added, removed}. A patch with no headers is one file. */
export function filesOf(holder) {
  if (!parsed.has(holder)) parsed.set(holder, parse(holder.patch, holder.path));
  return parsed.get(holder);
}

function parse(patch, path) {
  const files = [];
  let file, old, next, inHunk;
  const begin = (name) => files.push((file = { path: name, lines: [], added: 0, removed: 0 }));
  if (path !== undefined) begin(path);
  for (const text of patch.split("\n")) {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(text);
    if (text.startsWith("diff --git ")) {
      begin(/ "?b\/(.*?)"?$/.exec(text)?.[1] ?? text);
      inHunk = false;
    } else if (file && hunk) {
      [old, next, inHunk] = [Number(hunk[1]), Number(hunk[2]), true];
      if (file.lines.length || next > 1) file.lines.push({ kind: "hunk", text });
    } else if (inHunk && KINDS[text[0]]) {
      const kind = KINDS[text[0]];
      file.lines.push({
        kind,
        text: text.slice(1),
        old: kind !== "added" && old++,
        next: kind !== "removed" && next++,
      });
      if (kind !== "same") file[kind]++;
    } else if (file && /^(Binary files|GIT binary|rename from|new mode|deleted file|\\)/.test(text)) {
      file.lines.push({ kind: "hunk", text });
    }
  }
  return files;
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
    file.shown[isWhole],
    rest > 0 &&
      h("button.rest", folds.handle(`${key} whole`), isWhole ? "Show less" : `Show ${plural(rest, "more line")}`),
  );
}

/** The slots of /diff. */
export function changes(slots, folds) {
  return slots.map((slot) => {
    const files = filesOf(slot);
    const fileView = (file, index) => {
      const key = `file ${slot.slot} ${file.path}`;
      const isOpen = folds.isOpen(key, index < FILES_OPEN_AT_FIRST);
      return h(
        "div.file",
        { key },
        h("button.fold", folds.handle(key), icon("chevron"), h("code", file.path), tally([file])),
        isOpen && diffLines(file, key, folds),
      );
    };
    const source = slot.live ? "in the workspace now" : "as the last run left it";
    return h(
      "section.slot",
      { key: slot.slot },
      (files.length > 0 || slots.length > 1) &&
        h(
          "p.summary",
          slots.length > 1 && h("b", `Slot ${slot.slot}`),
          h("span.note", `${plural(files.length, "file")} changed, ${source}`),
          tally(files),
        ),
      slot.truncated && banner("warn", "info", "This diff is too large to show whole.", "The workspace has the rest."),
      slot.note && banner("quiet", "info", "", slot.note),
      files.map(fileView),
      !files.length &&
        !slot.note &&
        slots.length === 1 &&
        empty("edit", "Nothing has changed", h("p", `No file differs, ${source}.`)),
    );
  });
}
