// Calls to the daemon, with the control token if we have one.

import { app, recall, redraw, remember, toast } from "./app.js";

const TIMEOUT_MS = 30000;

export const token = () => recall("token");
export const issuePath = (issue, rest) => `issues/${encodeURIComponent(issue)}/${rest}`;

/** Takes the token itself or a link that holds it. Returns whether it looked like either. */
export function keepToken(text) {
  const found = /^(?:.*#token=)?"?([\w-]+)"?,?$/.exec(text.trim());
  if (found) remember("token", found[1]);
  return Boolean(found);
}

export function get(path, query = {}) {
  const pairs = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return call(pairs.length ? `${path}?${new URLSearchParams(pairs)}` : path, {});
}

async function call(path, options) {
  const headers = token() ? { Authorization: `Bearer ${token()}` } : {};
  let response, reply;
  try {
    response = await fetch(`/api/v1/${path}`, { ...options, headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
    reply = await response.json();
  } catch {
    throw new Error("Lorenz did not answer.");
  }
  if (response.ok) return reply;
  if (response.status === 401 && app.link === "live") dispatchEvent(new Event("refused"));
  throw Object.assign(new Error(reply.error?.message ?? response.statusText), { status: response.status });
}

const underWay = new Set();

/** Post, and say what came of it. Returns whether it worked. A double click counts once. */
export async function act(path, body = {}) {
  if (underWay.has(path)) return false;
  underWay.add(path);
  try {
    const reply = await call(path, { method: "POST", body: JSON.stringify(body) });
    toast(reply.message ?? "Done.", "good");
    dispatchEvent(new Event("acted"));
    return true;
  } catch (error) {
    if (app.dialog) app.dialog.error = error.message;
    else toast(error.message, "bad");
    return false;
  } finally {
    underWay.delete(path);
  }
}

/** Something that a page shows. It has one request under way at most, and keeps its last value through a failure. */
export class Resource {
  value = null;
  error = null;
  #load;
  #cause;
  #loadedAt = -Infinity;
  #busy = false;

  constructor(load) {
    this.#load = load;
  }

  /** Call it from a view. It loads again when `cause` has changed, or the value is older than `maxAge` ms. */
  use(cause, maxAge = Infinity) {
    const age = performance.now() - this.#loadedAt;
    if (!this.#busy && app.link === "live" && (cause !== this.#cause || age > (this.error ? 5000 : maxAge))) {
      this.#cause = cause;
      this.#refresh();
    }
    return this.value;
  }

  async #refresh() {
    this.#busy = true;
    try {
      this.value = await this.#load();
      this.error = null;
    } catch (error) {
      this.error = error;
    }
    this.#busy = false;
    this.#loadedAt = performance.now();
    redraw();
  }
}
