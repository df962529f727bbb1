// The lines of changed files, which are loaded a few files at a time.

import { get, issuePath } from "../api.js";
import { redraw } from "../app.js";

const BATCH_FILES = 20;
const BATCH_BYTES = 100_000;

export class Contents {
  #issue;
  #onExpiry;
  #comparison;
  #loaded = new Map(); // A file's digest -> {lines, has_more_context}, or {error}.
  #wanted = new Map(); // A file's digest -> {file, isWhole}.
  #busy = false;
  #isAwaited = true; // A person is looking at the place of the next file, so that one comes by itself.

  /** `onExpiry` asks for the list of files again, which the daemon keeps only for a while. */
  constructor(issue, onExpiry) {
    [this.#issue, this.#onExpiry] = [issue, onExpiry];
  }

  /** Call it with each new list. What is loaded of a file that has not changed stays. */
  use({ comparison, files }) {
    const digests = new Set(files.map((file) => file.digest));
    for (const map of [this.#loaded, this.#wanted])
      for (const digest of map.keys()) if (!digests.has(digest)) map.delete(digest);
    this.#comparison = comparison;
    this.#load();
  }

  of(file) {
    return this.#loaded.get(file.digest);
  }

  isLoading(file) {
    return this.#wanted.has(file.digest);
  }

  /** Unless it is there, or on its way. */
  want(file) {
    if (!this.of(file) && !this.isLoading(file)) this.request(file);
  }

  /** A person waits for it, so it goes first. */
  loadFirst(file, isWhole = false) {
    this.#wanted = new Map([[file.digest, null], ...this.#wanted]);
    this.#isAwaited = true;
    this.request(file, isWhole);
  }

  request(file, isWhole = false) {
    this.#wanted.set(file.digest, { file, isWhole });
    queueMicrotask(() => this.#load());
  }

  close() {
    this.#wanted.clear();
  }

  #nextBatch() {
    const [first, ...others] = this.#wanted.values();
    if (this.#isAwaited) return [first];
    let room = BATCH_BYTES - first.file.size;
    const fits = ({ file, isWhole }) => !isWhole && !first.isWhole && (room -= file.size) >= 0;
    return [first, ...others.slice(0, BATCH_FILES - 1).filter(fits)];
  }

  async #load() {
    if (this.#busy || !this.#wanted.size || !this.#comparison) return;
    this.#busy = true;
    const [batch, comparison] = [this.#nextBatch(), this.#comparison];
    this.#isAwaited = false;
    const digests = batch.map(({ file }) => file.digest);
    let answers = [];
    try {
      const query = { files: digests.join(), whole: batch[0].isWhole || null };
      answers = (await get(issuePath(this.#issue, `review/${comparison}`), query)).files;
    } catch (error) {
      if (error.status !== 410) answers = digests.map((digest) => ({ digest, error }));
      else if (comparison === this.#comparison) {
        this.#comparison = null;
        this.#onExpiry();
      }
    }
    for (const answer of answers) {
      if (this.#wanted.delete(answer.digest)) this.#loaded.set(answer.digest, answer);
    }
    this.#busy = false;
    redraw();
    this.#load();
  }
}
