// Modal dialogs, and the forms in them that ask before an action.

import { act, issuePath, keepToken } from "../api.js";
import { app, changing, redraw } from "../app.js";
import { connect } from "../connection.js";
import { h } from "../dom.js";
import { drafted, keepDraft } from "../drafts.js";
import { SHORTCUTS } from "../keys.js";
import { button, withCode } from "./widgets.js";

const close = () => document.querySelector("dialog")?.close();

/**
 * A handler that opens a dialog. `body` may be a function, which draws it each time.
 * `submit(fields)` returns whether to close it, and may throw a message.
 */
export function opening(title, body, verb, submit, tone = "primary") {
  return () => {
    app.dialog = { title, body, verb, submit, tone };
    app.draw(); // At once, so that the very next key goes to the dialog.
  };
}

export function dialog() {
  const shown = app.dialog;
  if (!shown) return null;
  const onsubmit = async (event) => {
    event.preventDefault();
    if (shown.isBusy) return;
    shown.isBusy = true;
    try {
      if ((await shown.submit(Object.fromEntries(new FormData(event.target)))) && app.dialog === shown) close();
    } catch (error) {
      shown.error = error.message;
    }
    shown.isBusy = false;
    redraw();
  };
  const onkeydown = (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || !shown.verb) return;
    event.preventDefault();
    event.currentTarget.querySelector("form").requestSubmit();
  };
  return h(
    "dialog",
    {
      key: shown.title,
      "aria-label": shown.title,
      created: (node) => node.showModal(),
      onclose: changing(() => app.dialog === shown && (app.dialog = null)),
      onkeydown,
    },
    h(
      "form",
      { onsubmit },
      h("h2", shown.title),
      typeof shown.body === "function" ? shown.body() : shown.body,
      shown.error && h("p.bad", { role: "alert" }, withCode(shown.error)),
      h(
        "footer",
        button("Close", null, close),
        shown.verb && h("button.button", { class: shown.tone, onclick: ignoreSecondClick }, shown.verb),
      ),
    ),
  );
}

/** The first half of a double click may have opened the dialog. */
const ignoreSecondClick = (event) => {
  if (event.detail > 1) event.preventDefault();
};

export const field = (label, control) => h("label.field", { key: label }, h("span", label), control);

const NEW_ISSUE = { title: "new issue's title", body: "new issue's description" };

export const askForIssue = opening(
  "New issue",
  () => [
    field("Title", h("input", { name: "title", required: true, autocomplete: "off", ...drafted(NEW_ISSUE.title) })),
    field(
      "Description",
      h("textarea", {
        name: "body",
        rows: 7,
        placeholder: "What to do, and how to tell that it is done",
        ...drafted(NEW_ISSUE.body),
      }),
    ),
  ],
  "Add to the board",
  async (card) => {
    if (!(await act("issues", card))) return false;
    Object.values(NEW_ISSUE).forEach((draft) => keepDraft(draft, ""));
    return true;
  },
);

export const askToCancel = (issue) =>
  opening(
    `Cancel ${issue.identifier}?`,
    h(
      "p",
      "Its agents stop now, and their workspace is kept. The issue stays parked until you retry it or change its state.",
    ),
    "Stop and park",
    () => act(issuePath(issue.id, "cancel")),
    "danger",
  );

/** The workflow's, and those that issues are seen to be in. A board and a forge have any state that is named. */
function knownStates({ tracker, active_states: active, review_state: review, terminal_states: terminal, tasks }) {
  const usual = ["local", "github", "gitlab", "gitea"].includes(tracker) ? [review ?? "Review", "Backlog"] : [review];
  const all = [...active, ...usual, ...tasks.map((task) => task.state), ...terminal].filter(Boolean);
  return [...Map.groupBy(all, (state) => state.toLowerCase()).values()].map(([first]) => first);
}

export function askToMove(issue) {
  const states = knownStates(app.state);
  const option = (state) =>
    h(
      "label",
      h("input", { type: "radio", name: "status", value: state, required: true, checked: state === issue.state }),
      state,
    );
  const body = h("div.options", { role: "radiogroup", "aria-label": "State" }, states.map(option));
  return opening(`Move ${issue.identifier}`, body, "Move it", (fields) => act(issuePath(issue.id, "move"), fields));
}

export const askForToken = opening(
  "Unlock this dashboard",
  [
    h(
      "p",
      "Run ",
      h("code", "lorenz open"),
      " beside the workflow file. It hands this browser the daemon's control token.",
    ),
    h("p", "From another machine, paste the link that ", h("code", "lorenz open --print"), " gives."),
    field("Link or token", h("input", { name: "token", type: "password", required: true, autocomplete: "off" })),
  ],
  "Unlock",
  async ({ token }) => {
    if (!(await keepToken(token))) throw new Error("That is not this daemon's control token.");
    connect();
    return true;
  },
);

export const showShortcuts = opening(
  "Keyboard",
  h(
    "dl.shortcuts",
    SHORTCUTS.map(([keys, what]) => [
      h(
        "dt",
        keys.split(" ").map((key) => h("kbd", key)),
      ),
      h("dd", what),
    ]),
  ),
);
