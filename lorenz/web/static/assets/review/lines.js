// A file's lines, unified or side by side. Each line's number is a button, which comments on it.

import { h } from "../dom.js";
import { plural } from "../format.js";
import { icon } from "../parts/icons.js";
import { blocksOf, changedParts, hasMixedEndings, piecesOf } from "./layout.js";

const HIDDEN = /((?!\t)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}])/u; // Such characters can make code read as other code.
const STEPS = { ArrowDown: 1, ArrowUp: -1 };

export const sideOf = (line) => (line.kind === "removed" ? "old" : "new");
export const numberOf = (line) => line[sideOf(line)];

/**
 * Returns the rows, each as a function that draws it. `page` has `isSplit`, `isKept(line)`, `onGap(lines)`,
 * `onWhole` (null if there is no more of the file), `mayComment(line)`, `onComment(line)` and `commentsOn(line)`.
 */
export function rowsOf(lines, page) {
  const showsEndings = hasMixedEndings(lines);
  let isFirst = true;

  function number(line, label) {
    if (!page.mayComment(line)) return h("span.line-number", label);
    const name = `Comment on ${sideOf(line) === "old" ? "removed " : ""}line ${numberOf(line)}`;
    const tabindex = isFirst ? 0 : -1; // The arrow keys reach the others.
    isFirst = false;
    return h("button.line-number", { tabindex, "aria-label": name, onclick: () => page.onComment(line) }, label);
  }

  const half = (line, side, part) =>
    line
      ? h(
          "div.half",
          { class: line.kind, "data-side": side },
          number(line, h("i", line[side])),
          code(line, part, showsEndings),
        )
      : h("div.half.blank");

  const unified = (line, part) => () => [
    h(
      "div.code-line",
      { class: line.kind },
      number(line, [h("i", line.old), h("i", line.new)]),
      code(line, part, showsEndings),
    ),
    page.commentsOn(line),
  ];

  const split = (left, right, parts) => () => [
    h("div.code-pair", half(left, "old", parts?.get(left)), half(right, "new", parts?.get(right))),
    left && left !== right && page.commentsOn(left),
    right && page.commentsOn(right),
  ];

  return blocksOf(lines, page.isKept).flatMap((block) => {
    if (block.gap) return () => gap(`Show ${plural(block.gap.length, "unchanged line")}`, () => page.onGap(block.gap));
    if (block.hunk)
      return () => (page.onWhole ? gap("Show the unchanged lines", page.onWhole) : h("div.gap", block.hunk.text));
    if (block.same) return block.same.map((line) => (page.isSplit ? split(line, line) : unified(line)));
    const [{ removed, added }, parts] = [block, changedParts(block)];
    if (!page.isSplit) return [...removed, ...added].map((line) => unified(line, parts.get(line)));
    const length = Math.max(removed.length, added.length);
    return Array.from({ length }, (_, index) => split(removed[index], added[index], parts));
  });
}

const gap = (label, onclick) => h("button.gap", { onclick }, icon("unfold"), label);

function code(line, part, showsEndings) {
  const pieces = piecesOf(line, part);
  const last = pieces.at(-1);
  const hasReturn = last?.text.endsWith("\r");
  if (hasReturn) last.text = last.text.slice(0, -1);
  return h(
    "span.code-text",
    pieces.map(({ name, text, isChanged }) =>
      name || isChanged
        ? h(isChanged ? "mark" : "span", { class: name && `is-${name}` }, visible(text))
        : visible(text),
    ),
    showsEndings && hasReturn && line.kind !== "same" && h("span.invisible", "CRLF"),
    line.lacks_newline && h("span.invisible", "no newline at the end"),
  );
}

const visible = (text) =>
  text.split(HIDDEN).map((part, index) => {
    const name = () => `U+${part.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;
    return index % 2 ? h("span.invisible", name()) : part;
  });

/** The arrow keys move among the lines' buttons. */
export function onLineKey(event) {
  const here = event.target;
  if (!here.matches("button.line-number")) return;
  const side = here.parentNode.dataset.side;
  let next;
  if (event.key in STEPS) {
    const column = [
      ...event.currentTarget.querySelectorAll(`${side ? `[data-side="${side}"] > ` : ""}button.line-number`),
    ];
    next = column[column.indexOf(here) + STEPS[event.key]];
  } else if (side && ["ArrowLeft", "ArrowRight"].includes(event.key)) {
    next = here
      .closest(".code-pair")
      .querySelector(`[data-side="${event.key === "ArrowLeft" ? "old" : "new"}"] > button`);
  }
  if (!next) return;
  event.preventDefault();
  next.focus();
}
