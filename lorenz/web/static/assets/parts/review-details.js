// What the state lacks about work that waits for review: an agent's closing comment, where it gave no summary, and
// the size of a change that is on no branch. They cost requests, so they load one at a time, and once.

import { get, issuePath } from "../api.js";
import { redraw } from "../app.js";

const RETRY_MS = 30000;

export class ReviewDetails {
  #known = new Map(); // Issue id -> {since, askedAt, hasFailed, comment, change}.
  #queue = Promise.resolve();
  #isClosed = false;

  /** {comment, change}, each undefined until it is known. */
  of(task) {
    const known = this.#known.get(task.id);
    const isDue = known?.since !== task.since || (known.hasFailed && performance.now() - known.askedAt > RETRY_MS);
    if (!isDue) return known;
    const entry = { since: task.since, askedAt: performance.now() };
    this.#known.set(task.id, entry);
    this.#queue = this.#queue.then(() => this.#load(task, entry)).catch(() => (entry.hasFailed = true));
    return entry;
  }

  close() {
    this.#isClosed = true;
  }

  async #load(task, entry) {
    if (!this.#isClosed && !task.slots.some((work) => work.summary)) {
      const { entries, comments_error: error } = await get(issuePath(task.id, "conversation"));
      const thisRound = entries.slice(entries.findLastIndex((each) => each.kind === "rework") + 1);
      entry.comment = thisRound.findLast((each) => each.kind === "comment" && each.author === "agent")?.markdown;
      entry.hasFailed = Boolean(error);
      redraw();
    }
    if (!this.#isClosed && task.slots.length === 1 && !task.change && !task.submitted_commit) {
      const { files } = await get(issuePath(task.id, "review"));
      const total = (name) => files.reduce((sum, file) => sum + file[name], 0);
      entry.change = { files: files.length, added: total("added"), removed: total("removed") };
      redraw();
    }
  }
}
