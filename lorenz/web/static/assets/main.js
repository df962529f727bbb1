// Picks the page from the address, and draws it.

import { keepToken } from "./api.js";
import { app, redraw } from "./app.js";
import { connect } from "./connection.js";
import { patch } from "./dom.js";
import { onFocus, onKey } from "./keys.js";
import { sortIntoLanes } from "./lanes.js";
import { filePage } from "./pages/file.js";
import { historyPage } from "./pages/history.js";
import { issuePage } from "./pages/issue.js";
import { overviewPage } from "./pages/overview.js";
import { systemPage } from "./pages/system.js";
import { shell } from "./parts/shell.js";
import { drawWithClickGuard, ignoreStrayClick } from "./misclicks.js";

const root = document.getElementById("app");
let page = null; // {name, title(), view(), drawn?(), close?()}

function pageFor(hash) {
  if (app.about?.trace) return filePage(app.about.trace);
  const [path, search] = hash.replace(/^#\/?/, "").split("?");
  const query = Object.fromEntries(new URLSearchParams(search));
  if (path.startsWith("trace/")) return issuePage(decoded(path.slice("trace/".length)), query);
  if (path === "history") return historyPage(query);
  return path === "system" ? systemPage(query) : overviewPage(query);
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text; // Typed by hand, with a bare percent sign.
  }
}

function navigate() {
  if (location.hash.startsWith("#token=")) {
    keepToken(location.hash).then(connect);
    history.replaceState(null, "", "#/");
  } else if (app.link === "connecting") connect();
  page?.close?.();
  page = app.dialog = null;
  scrollTo(0, 0);
  redraw();
}

function retitle() {
  const needy = [...sortIntoLanes(app.state).values()].filter((issue) => issue.lane === "attention").length;
  document.title = `${needy ? `(${needy}) ` : ""}${page ? `${page.title()} · ` : ""}Lorenz`;
}

app.draw = () => {
  if (app.link === "locked") {
    page?.close?.();
    page = null;
  }
  const isNew = !page && app.about && app.link !== "locked";
  if (isNew) page = { ...pageFor(location.hash), key: performance.now() };
  const focused = document.activeElement;
  drawWithClickGuard(() => patch(root, shell(page)));
  // An element that was moved has lost the focus.
  if (focused.isConnected && document.activeElement === document.body) focused.focus({ preventScroll: true });
  page?.drawn?.();
  retitle();
};

addEventListener("hashchange", navigate);
addEventListener("click", ignoreStrayClick, true);
addEventListener("focusin", onFocus);
addEventListener("keydown", onKey);
addEventListener("state", retitle); // A hidden tab draws no frames.
addEventListener("online", connect);
addEventListener("refused", connect); // The token was rotated.
addEventListener("storage", (event) => event.key === "lorenz.token" && connect());
setInterval(redraw, 1000);
navigate();
