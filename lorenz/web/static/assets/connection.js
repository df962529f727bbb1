// Keeps `app.state` current over /ws, and comes back by itself after any break.

import { get, token } from "./api.js";
import { app, redraw } from "./app.js";

const SILENCE_MS = 25000; // The daemon sends a state every 10 s at least.
const LONGEST_PAUSE_MS = 5000;

let socket, timer;
let failures = 0;
let attempt = 0;

export async function connect() {
  const mine = ++attempt;
  hangUp();
  try {
    const about = await get("about");
    if (mine !== attempt) return;
    app.about = about;
  } catch (error) {
    if (mine === attempt) error.status === 401 ? lock() : retry();
    return;
  }
  if (app.about.trace) return show("live");
  if (!app.about.can_act) return lock();
  const address = `${location.origin.replace("http", "ws")}/ws?only=state`;
  socket = new WebSocket(address, ["lorenz", `bearer.${token()}`]);
  socket.onmessage = (event) => hear(JSON.parse(event.data).state);
  socket.onclose = retry;
  timer = setTimeout(retry, SILENCE_MS);
  redraw();
}

function hear(state) {
  clearTimeout(timer);
  timer = setTimeout(retry, SILENCE_MS);
  failures = 0;
  app.silence = state.error?.message;
  app.skew = Date.parse(state.generated_at) - Date.now();
  if (!state.error) app.state = state;
  show("live");
  dispatchEvent(new Event("state"));
}

function lock() {
  app.state = app.silence = null;
  if (app.link !== "locked") app.dialog = null;
  show("locked");
}

function retry() {
  hangUp();
  timer = setTimeout(connect, Math.min(LONGEST_PAUSE_MS, 250 * 2 ** failures++));
  show("lost");
}

function hangUp() {
  clearTimeout(timer);
  if (socket) socket.onclose = socket.onmessage = null;
  socket?.close();
  socket = null;
}

function show(link) {
  app.link = link;
  redraw();
}
