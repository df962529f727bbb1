// What surrounds every page: the bar, the daemon's troubles, dialogs and toasts.

import { act } from "../api.js";
import { app, dismiss, remember } from "../app.js";
import { h } from "../dom.js";
import { due } from "../format.js";
import { askForIssue, askForToken, dialog, showShortcuts } from "./dialogs.js";
import { icon } from "./icons.js";
import { banner, button, empty, loading, withCode } from "./widgets.js";

const TABS = [
  ["overview", "Overview", "#/"],
  ["history", "History", "#/history"],
  ["system", "System", "#/system"],
];

export function shell(page) {
  const toasts = app.toasts.map((toast) =>
    h(
      "div.toast",
      { key: toast.key },
      icon(toast.tone === "good" ? "done" : "alert", toast.tone),
      h("p", withCode(toast.text)),
      button("Dismiss", "close", dismiss(toast), { class: "bare" }),
    ),
  );
  return [
    bar(page),
    h("main", { key: page?.key, class: page?.name }, h("div.banners", banners()), content(page)),
    h("div.toasts", { role: "status" }, toasts),
    dialog(),
  ];
}

function content(page) {
  if (app.link === "locked") {
    const why = [
      h("p", withCode("Run `lorenz open` beside the workflow file. It hands this browser the control token.")),
      h("p.note", withCode("For a page of `lorenz trace`, open the link that it printed.")),
    ];
    return empty("lock", "This dashboard is locked", why, button("Unlock", null, askForToken, { class: "primary" }));
  }
  return page && (app.state || app.about.trace) ? page.view() : loading();
}

function bar(page) {
  const { state, about } = app;
  const tab = ([name, label, href], index) =>
    h("a", { href, "data-key": index + 1, "aria-current": page?.name === name ? "page" : null }, label);
  const tool = (label, name, onclick, key) =>
    button(label, name, onclick, { class: "bare", title: label, "data-key": key });
  return h(
    "header.bar",
    h("a.brand", { href: "#/" }, h("img", { src: "/assets/logo.svg", alt: "" }), "Lorenz"),
    !about?.trace && h("nav", { "aria-label": "Pages" }, TABS.map(tab)),
    h(
      "div.tools",
      !about?.trace && status(),
      state &&
        !state.paused &&
        button("Pause", "pause", () => act("pause"), { title: "Start no new runs", class: "compact" }),
      state?.tracker === "local" &&
        button("New issue", "plus", askForIssue, { class: "primary compact", "data-key": "n" }),
      tool("Light or dark", "theme", switchTheme, "t"),
      tool("Keyboard shortcuts", "keys", showShortcuts, "?"),
    ),
  );
}

function status() {
  const [text, tone] = {
    connecting: ["Connecting", "quiet"],
    live: ["Live", "good"],
    lost: ["Reconnecting", "bad"],
    locked: ["Locked", "quiet"],
  }[app.link];
  return h("span.link", { role: "status", title: text }, h("i.dot", { class: tone }), h("span", text));
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  remember("theme", (dataset.theme = isDark ? "light" : "dark"));
}

function banners() {
  const { state } = app;
  if (app.link === "lost") {
    return banner(
      "bad",
      "alert",
      "Lorenz does not answer.",
      `Trying again.${state ? " What you see is from before the break." : ""}`,
    );
  }
  const trouble = (title, error) => error && banner("bad", "alert", title, withCode(error));
  return [
    trouble("The coordinator does not answer.", app.silence),
    state && [
      trouble("The ledger can't be written.", state.storage_error),
      state.crash_loops.map(({ actor, cause }) => trouble(`The ${actor} service keeps crashing.`, cause)),
      trouble("The workflow's prompt can't be rendered.", state.prompt_error),
      trouble("The last poll failed.", state.last_poll_error),
      trouble("The forge can't be read, so pull requests are as last seen.", state.forge_error),
      trouble("The workflow's last edit was refused, so the earlier settings apply.", state.last_reload_error),
      state.sandbox.kind === "agent" &&
        banner("warn", "alert", "Lorenz's sandbox is not in force.", state.sandbox.detail),
      state.stopping && banner("warn", "info", "Lorenz is stopping.", "It starts no new run."),
      state.paused &&
        banner(
          "warn",
          "pause",
          "Paused.",
          "Live runs go on, and no new one starts.",
          button("Resume", "play", () => act("resume")),
        ),
      state.holds.map((hold) =>
        banner(
          "warn",
          "clock",
          `On hold (${hold.name}):`,
          `${hold.reason.replace(/\.$/, "")}. Runs start again ${due(hold.until)}.`,
        ),
      ),
    ],
  ];
}
