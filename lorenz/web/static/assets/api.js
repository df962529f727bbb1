// Calls to the daemon, with the control token if we have one.

import { app, forget, queryString, recall, redraw, remember, toast } from "./app.js";

const TIMEOUT_MS = 30000;
const RESENDING_MS = 600_000; // The same request after this long is a new one.

export const token = () => recall("token");
export const issuePath = (issue, rest) => `issues/${encodeURIComponent(issue)}/${rest}`;

/** Takes the token itself or a link that holds it. One that the daemon refuses does not replace one that works. */
export async function keepToken(text) {
  const offered = /^(?:.*#token=)?"?([\w-]+)"?,?$/.exec(text.trim())?.[1];
  if (!offered) return false;
  if (!token()) remember("token", offered); // At once, in case of a reload.
  const about = await call("about", {}, offered).catch(() => null);
  const isAccepted = Boolean(about?.can_act || about?.trace);
  if (isAccepted) remember("token", offered);
  return isAccepted;
}

export const get = (path, query = {}) => call(`${path}${queryString(query)}`, {});

async function call(path, options, bearer = token()) {
  const headers = { ...options.headers, ...(bearer && { Authorization: `Bearer ${bearer}` }) };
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

/** A request that got no answer may have been obeyed. Sent again, it has the same key, and so counts once. */
export async function post(path, fields) {
  const [name, body] = [`unanswered ${path}`, JSON.stringify(fields)];
  const earlier = JSON.parse(recall(name) ?? "null");
  const isRepeat = earlier?.body === body && Date.now() - earlier.at < RESENDING_MS;
  const key = isRepeat ? earlier.key : crypto.getRandomValues(new Uint32Array(4)).join("-");
  remember(name, JSON.stringify({ body, key, at: Date.now() }));
  try {
    const reply = await call(path, { method: "POST", body, headers: { "Idempotency-Key": key } });
    forget(name);
    dispatchEvent(new Event("acted"));
    return reply;
  } catch (error) {
    if (error.status < 500) forget(name);
    throw error;
  }
}

const underWay = new Set();

/** Post, and say what came of it. Returns whether it worked. A double click counts once. */
export async function act(path, fields = {}) {
  const request = JSON.stringify([path, fields]);
  if (underWay.has(request)) return false;
  underWay.add(request);
  try {
    toast((await post(path, fields)).message ?? "Done.", "good");
    return true;
  } catch (error) {
    if (app.dialog) app.dialog.error = error.message;
    else toast(error.message, "bad");
    return false;
  } finally {
    underWay.delete(request);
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
    const isStale = cause !== this.#cause || age > (this.error ? 5000 : maxAge);
    if (isStale && !this.#busy && app.link === "live") {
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
