// One changed file: its heading, its lines, and the comments on them.

import { app, changing, redraw } from "../app.js";
import { Memo, h } from "../dom.js";
import { explicit, plural } from "../format.js";
import { tally } from "../parts/diff.js";
import { icon } from "../parts/icons.js";
import { button, pill } from "../parts/widgets.js";
import { removeComment, saveComment } from "./comments.js";
import { textOf } from "./layout.js";
import { numberOf, onLineKey, rowsOf, sideOf } from "./lines.js";

const LARGE_LINES = 1500;
const LARGE_BYTES = 500_000;
const ROWS_AT_ONCE = 2000;
const QUOTED_CHARACTERS = 300;
const STATUSES = { added: ["New", "good"], deleted: ["Deleted", "bad"], renamed: ["Renamed", "live"] };
const MODES = { 100644: "a plain file", 100755: "executable", 120000: "a link", 160000: "a submodule" };

export const changedLines = (file) => file.added + file.removed;
export const nameOfFile = (path) => explicit(path).replaceAll("\n", "\\n");
const isLarge = (file) => changedLines(file) > LARGE_LINES || file.size > LARGE_BYTES;

/** Whether its lines load by themselves. */
export const loadsUnasked = (file) => changedLines(file) > 0 && !file.is_left_out && !file.is_binary && !isLarge(file);

/** In lines, until it has been laid out. */
const roomFor = (file) => (loadsUnasked(file) ? changedLines(file) + 6 : 2);

export class FileView {
  isOpen = true;
  node = null;
  #shownLines = new Set(); // The new numbers of unchanged lines that a person has asked for.
  #showsAll = false;
  #rowLimit = ROWS_AT_ONCE;
  #editing = null; // A comment.
  #memo = new Memo();

  /** `review` has `issueId`, `slot`, `commits` by side, `sides` that take comments, `isSplit`, `contents` and `watch`. */
  view(file, saved, review) {
    const { slot, commits, sides, isSplit, contents } = review;
    const wasSent = this.#editing?.text.trim() && !saved.some((each) => each.id === this.#editing.id);
    if (wasSent) this.stopEditing();
    const settled = saved.filter((each) => each.id !== this.#editing?.id);
    const own = [this.isOpen, this.#editing, this.#shownLines.size, this.#showsAll, this.#rowLimit, saved.length];
    const given = JSON.stringify([file, slot, commits, sides, isSplit, settled]);
    const causes = [...own, given, contents.of(file), contents.isLoading(file)];
    return this.#memo.of(causes, () => this.#draw(file, saved, review));
  }

  stopEditing() {
    this.#editing = null;
  }

  #draw(file, comments, review) {
    const onclick = changing(() => (this.isOpen = !this.isOpen));
    const created = (node) => review.watch((this.node = node));
    return h(
      "section.changed-file",
      { key: file.path, "aria-label": file.path, "--lines": this.isOpen ? roomFor(file) : 0, created },
      h(
        "button.fold",
        { "aria-expanded": this.isOpen, "data-stop": true, onclick },
        icon("chevron"),
        h("code", file.old_path && `${nameOfFile(file.old_path)} → `, nameOfFile(file.path)),
        STATUSES[file.status] && pill(...STATUSES[file.status]),
        modeNote(file),
        comments.length > 0 && pill(plural(comments.length, "comment"), "live"),
        file.is_binary ? h("span.note", "Binary") : tally([file]),
      ),
      this.isOpen &&
        file.has_base_changes &&
        remark("The base has changed this file too, and those lines show as well."),
      this.isOpen && this.#body(file, comments, review),
    );
  }

  #body(file, comments, review) {
    const { contents } = review;
    const loaded = contents.of(file);
    const load = (label) =>
      button(
        label,
        null,
        changing(() => contents.loadFirst(file)),
        { class: "small" },
      );
    if (loaded?.lines) return this.#lines(file, loaded, comments, review);
    if (file.is_binary) return remark("A binary file has no lines to show.");
    if (file.is_left_out) return remark("This change is too large to show. Read it with git.");
    if (!changedLines(file)) return remark(file.status === "added" ? "The file is empty." : "No line has changed.");
    if (loaded?.error && !contents.isLoading(file)) return remark(loaded.error.message, load("Try again"));
    if (isLarge(file) && !contents.isLoading(file))
      return remark(`A large change: ${plural(changedLines(file), "line")}.`, load("Load it"));
    return h("div.awaited", { "aria-busy": true }, contents.isLoading(file) && remark("Loading…"));
  }

  #lines(file, loaded, saved, review) {
    const comments = [...new Map([...saved, this.#editing].filter(Boolean).map((each) => [each.id, each])).values()];
    // A comment stays with its line in any version that has the same line there.
    const isOn = (line) => (comment) =>
      comment.side === sideOf(line) && comment.line === numberOf(line) && comment.code === quoted(line);
    const outdated = comments.filter((comment) => !loaded.lines.some((line) => isOn(line)(comment)));
    const onWhole = changing(() => {
      this.#showsAll = true;
      review.contents.loadFirst(file, true);
    });
    const rows = rowsOf(loaded.lines, {
      isSplit: review.isSplit && file.status !== "added" && file.status !== "deleted",
      isKept: (line) => this.#showsAll || this.#shownLines.has(line.new) || comments.some(isOn(line)),
      onGap: (lines) => {
        lines.forEach((line) => this.#shownLines.add(line.new));
        redraw();
      },
      onWhole: loaded.has_more_context && onWhole,
      mayComment: (line) => review.sides.includes(sideOf(line)),
      onComment: (line) => {
        this.#editing = comments.find(isOn(line)) ?? newComment(file, line, review);
        app.draw(); // At once, so that the very next key goes into the box.
      },
      commentsOn: (line) => comments.filter(isOn(line)).map((comment) => this.#comment(comment, review.issueId)),
    });
    const [shown, rest] = [rows.slice(0, this.#rowLimit), rows.length - this.#rowLimit];
    const showMore = changing(() => (this.#rowLimit += ROWS_AT_ONCE));
    return h(
      "div.code-lines",
      { onkeydown: onLineKey },
      outdated.map((comment) => this.#comment(comment, review.issueId, true)),
      shown.map((draw) => draw()),
      rest > 0 && h("button.rest", { onclick: showMore }, `Show more of the ${plural(rest, "line")} that follow`),
    );
  }

  #comment(comment, issueId, isOutdated = false) {
    const leave = (event) => {
      event.target.closest(".line-comment").previousElementSibling?.querySelector("button.line-number")?.focus();
      if (this.#editing?.id === comment.id) this.#editing = null;
      redraw();
    };
    const remove = (event) => {
      removeComment(issueId, comment);
      leave(event);
    };
    const lineLabel =
      isOutdated && h("p.note", `On line ${comment.line} of another version: `, h("code", comment.code.trim()));
    const frame = (...parts) => h("div.line-comment", { key: comment.id }, lineLabel, parts);
    const removal = button("Delete", null, remove, { class: "small" });
    if (comment.id !== this.#editing?.id) {
      const edit = button(
        "Edit",
        null,
        changing(() => (this.#editing = comment)),
        { class: "small" },
      );
      return frame(h("p.account", comment.text), h("div.actions", h("span.note", "Not sent yet"), edit, removal));
    }
    const box = h("textarea", {
      "aria-label": `Your comment on line ${comment.line}`,
      placeholder: "What should change here?",
      created: (node) => {
        node.value = this.#editing.text;
        node.focus();
      },
      oninput: (event) => saveComment(issueId, Object.assign(this.#editing, { text: event.target.value })),
      onkeydown: (event) => {
        const isDone = event.key === "Escape" || (event.key === "Enter" && (event.ctrlKey || event.metaKey));
        if (!isDone || event.isComposing) return;
        event.stopPropagation();
        leave(event);
      },
    });
    const note = h("span.note", "It goes to the agent when you send the work back.");
    return frame(box, h("div.actions", note, removal, button("Done", null, leave, { class: "small primary" })));
  }
}

const quoted = (line) => textOf(line).slice(0, QUOTED_CHARACTERS).toWellFormed();
const remark = (text, action) => h("div.remark", { key: text }, h("span.note", text), action);

function newComment(file, line, { slot, commits }) {
  const side = sideOf(line);
  const id = `${Date.now()} ${Math.random()}`;
  return { id, slot, path: file.path, side, line: numberOf(line), commit: commits[side], code: quoted(line), text: "" };
}

function modeNote({ old_mode: before, new_mode: after }) {
  const isNews = after && after !== (before ?? "100644");
  return isNews && pill(`${before ? "Now" : "It is"} ${MODES[after] ?? after}`, "warn");
}
