// The part of a trace that the page holds: its end, earlier pages on request, and whatever is added.

import { get, issuePath } from "./api.js";
import { app, redraw } from "./app.js";

const PAUSE_MS = 1500;

export class Trace {
  items = null; // By id. Null until the first page has come.
  before = null;
  error = null;
  #end = null;
  #mark = null; // By which the server tells that the file is still the one that we hold a part of.
  #busy = false;
  #again = false;

  constructor(issue, run) {
    this.read = (query) => get(issuePath(issue, "timeline"), { markdown: true, run, ...query });
    this.timer = setInterval(this.#catchUp, PAUSE_MS);
    addEventListener("state", this.#catchUp);
    addEventListener("visibilitychange", this.#catchUp);
    this.#catchUp();
  }

  close() {
    clearInterval(this.timer);
    removeEventListener("state", this.#catchUp);
    removeEventListener("visibilitychange", this.#catchUp);
  }

  async loadEarlier() {
    const { before } = this;
    try {
      const page = await this.read({ before });
      if (before === this.before) [this.items, this.before] = [[...page.items, ...this.items], page.before];
    } catch (error) {
      this.error = error;
    }
  }

  keepLast(count) {
    if (this.items.length <= count) return;
    this.items = this.items.slice(-count);
    this.before = this.items[0].id;
  }

  #catchUp = async (event) => {
    // An issue that the tracker lacks is looked for again only when the daemon's state changes, and not often.
    const isMissing = this.error?.status === 404 && !(event && performance.now() - this.failedAt > 30000);
    if (document.hidden || ["lost", "locked"].includes(app.link) || isMissing) return;
    this.#again = true;
    if (this.#busy) return;
    this.#busy = true;
    try {
      while (this.#again) {
        this.#again = false;
        this.#take(await this.read({ after: this.#end, mark: this.#mark }));
      }
      this.error = null;
    } catch (error) {
      [this.error, this.failedAt] = [error, performance.now()];
    }
    this.#busy = false;
    redraw();
  };

  #take(page) {
    if (page.reset || page.more) {
      // The file is another, or has run far ahead of us: its end is what matters.
      [this.#end, this.#again] = [null, true];
      return;
    }
    if (this.#end === null) [this.items, this.before] = [page.items, page.before];
    else if (page.items.length) {
      const news = page.items.filter((item) => item.id >= (this.before ?? 0));
      const byId = new Map([...this.items, ...news].map((item) => [item.id, item]));
      this.items = [...byId.values()].sort((one, other) => one.id - other.id);
    }
    [this.#end, this.#mark] = [page.end, page.mark];
  }
}
