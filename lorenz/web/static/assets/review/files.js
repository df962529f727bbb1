// The list of changed files, beside the files themselves.

import { changing } from "../app.js";
import { Memo, h } from "../dom.js";
import { plural } from "../format.js";
import { tally } from "../parts/diff.js";
import { icon } from "../parts/icons.js";
import { searchBox } from "../parts/widgets.js";
import { lineComments } from "./comments.js";
import { Contents } from "./contents.js";
import { FileView, changedLines, loadsUnasked, nameOfFile } from "./file.js";

const FILES_AT_ONCE = 500;
const EAGER_LINES = 2000; // An ordinary change loads whole, so that the browser can search it.
const LETTERS = { added: ["A", "good"], deleted: ["D", "bad"], renamed: ["R", "live"], modified: ["M", "quiet"] };

export class Files {
  #views = new Map(); // By path.
  #near = new Set(); // The elements of the files that are on the screen, or soon may be.
  #slot = null;
  #filter = "";
  #limit = FILES_AT_ONCE;
  #isListOpen = false; // On a narrow screen.
  #list = new Memo();
  #contents;
  #observer = new IntersectionObserver(
    changing((entries) => {
      for (const { target, isIntersecting } of entries) {
        this.#near[isIntersecting ? "add" : "delete"](target);
        if (!target.isConnected) this.#observer.unobserve(target);
      }
    }),
    { rootMargin: "1500px 0px" },
  );

  constructor(issue, onExpiry) {
    this.#contents = new Contents(issue, onExpiry);
  }

  close() {
    this.#observer.disconnect();
    this.#contents.close();
  }

  /** `settings` are the rest of what a FileView needs. */
  view(listed, settings) {
    const comments = Map.groupBy(lineComments(settings.issueId, settings.slot), (comment) => comment.path);
    const watch = (node) => this.#observer.observe(node);
    const review = { ...settings, contents: this.#contents, watch };
    const wanted = this.#filter.trim().toLowerCase();
    const found = listed.files.filter((file) => file.path.toLowerCase().includes(wanted));
    const shown = found.slice(0, this.#limit);
    const near = shown.filter((file) => this.#near.has(this.#viewOf(file).node));
    near.filter(loadsUnasked).forEach((file) => this.#contents.want(file));
    const showMore = changing(() => (this.#limit += FILES_AT_ONCE));
    const more =
      found.length > shown.length &&
      h(
        "button.rest",
        { onclick: showMore },
        `Show more of the ${plural(found.length - shown.length, "file")} that follow`,
      );
    const toggle = {
      "aria-expanded": this.#isListOpen,
      onclick: changing(() => (this.#isListOpen = !this.#isListOpen)),
    };
    return h(
      "div.review-body",
      h(
        "nav.file-list",
        { "aria-label": "Files", class: this.#isListOpen && "open" },
        h("button.fold", toggle, icon("chevron"), "Files", h("span.note", listed.files.length)),
        searchBox("Filter files", this.#filter, (value) => (this.#filter = value)),
        this.#list.of([listed, wanted, this.#limit, JSON.stringify([...comments.keys()])], () =>
          h(
            "ul",
            shown.map((file) => this.#link(file, comments.has(file.path))),
          ),
        ),
        more,
      ),
      h(
        "div.changed-files",
        shown.map((file) => this.#viewOf(file).view(file, comments.get(file.path) ?? [], review)),
        found.length ? more : h("p.note", "No file has that in its name."),
      ),
    );
  }

  /** Call it with each reply of the review route, so that the first lines load while the list is drawn. */
  take(listed) {
    if (listed.slot !== this.#slot) this.#views.forEach((view) => view.stopEditing());
    this.#slot = listed.slot;
    this.#contents.use(listed);
    let room = EAGER_LINES;
    for (const file of listed.files.filter(loadsUnasked)) {
      if (room <= 0) break;
      this.#contents.want(file);
      room -= changedLines(file);
    }
  }

  #viewOf({ path }) {
    if (!this.#views.has(path)) this.#views.set(path, new FileView());
    return this.#views.get(path);
  }

  #link(file, hasComments) {
    const view = this.#viewOf(file);
    const onclick = changing(() => {
      view.isOpen = true;
      if (loadsUnasked(file) && !this.#contents.of(file)) this.#contents.loadFirst(file);
      view.node.scrollIntoView();
      view.node.firstChild.focus({ preventScroll: true });
    });
    const [name, [letter, tone]] = [nameOfFile(file.path), LETTERS[file.status]];
    const cut = name.lastIndexOf("/") + 1;
    return h(
      "li",
      { key: file.path },
      h(
        "button",
        { onclick, title: name },
        h("i", { class: tone, title: file.status }, letter),
        h("span.file-name", h("b", name.slice(cut)), cut > 0 && h("span.note", name.slice(0, cut - 1))),
        hasComments && icon("prompt", "live"),
        file.is_binary ? h("span.note", "Binary") : tally([file]),
      ),
    );
  }
}
