// The lane of everything that waits for a person, each with what can be done about it.

import { act, issuePath } from "../api.js";
import { app, changing } from "../app.js";
import { h } from "../dom.js";
import { capital, plural } from "../format.js";
import { blockersFirst, chosenWork, isMalformed, isReady, waivesChecks } from "../landing.js";
import { guarded } from "../misclicks.js";
import { approval } from "./approval.js";
import { composer } from "./composer.js";
import { askToLand } from "./decisions.js";
import { askToMove } from "./dialogs.js";
import { icon } from "./icons.js";
import { gist, markdown } from "./markdown.js";
import { pullLine } from "./pull.js";
import { lane, mark, row } from "./rows.js";
import { ReviewDetails } from "./review-details.js";
import { button, issueAddress, pill, when, withCode } from "./widgets.js";
import { cautions, decisions, keptWork, mayGoBack, summary } from "./work.js";

/** An agent that stands idle comes first, and then whatever has waited longest. */
const byUrgency = (one, other) =>
  Math.sign(other.approvals.length) - Math.sign(one.approvals.length) ||
  (Date.parse(one.since) || 0) - (Date.parse(other.since) || 0);

const isSelectable = (task) => task?.phase === "review" && !isMalformed(task) && Boolean(chosenWork(task)?.can_land);

export class AttentionLane {
  #order = new Set(); // Of issue ids. A row keeps its place, so a new one goes to the end however urgent it is.
  #selected = new Map(); // Issue id -> its choice, with the commit that was on show when it was ticked.
  #details = new ReviewDetails();

  close() {
    this.#details.close();
  }

  /** `tasks` are all that are open, by id. `list` draws the rows. */
  view(tasks, isShown, list) {
    const needy = [...tasks.values()].filter((task) => task.lane === "attention");
    const ids = new Set(blockersFirst(needy.sort(byUrgency)).map((task) => task.id));
    this.#order = new Set([...[...this.#order].filter((id) => ids.has(id)), ...ids]);
    for (const id of this.#selected.keys()) if (!isSelectable(tasks.get(id))) this.#selected.delete(id);
    const shown = [...this.#order].map((id) => tasks.get(id)).filter(isShown);
    const rows = list(shown, (task) => this.#row(task, tasks));
    return shown.length > 0 && lane("Needs you", "warn", shown.length, rows, this.#tools(shown, tasks));
  }

  #select(task) {
    if (!this.#selected.has(task.id)) this.#selected.set(task.id, { task, work: chosenWork(task) });
  }

  #tools(shown, tasks) {
    const [ready, count] = [shown.filter((task) => isReady(task, tasks)), this.#selected.size];
    const selectReady = changing(() => ready.forEach((task) => this.#select(task)));
    const clear = changing(() => this.#selected.clear());
    const hasUnselected = ready.length > 1 && ready.some((task) => !this.#selected.has(task.id));
    return h(
      "div.actions",
      hasUnselected
        ? button(`Select ${ready.length} ready`, null, selectReady, { key: "all", class: "small", "data-key": "a" })
        : count > 0 && button("Select none", null, clear, { key: "all", class: "small", "data-key": "a" }),
      count > 0 &&
        button(`Land ${count}`, "merge", askToLand([...this.#selected.values()]), {
          key: "land",
          class: "small primary",
          "data-key": "L",
        }),
    );
  }

  #tick(task) {
    const isSelected = this.#selected.has(task.id);
    const onclick = changing(() => this.#selected.delete(task.id) || this.#select(task));
    const state = { role: "checkbox", "aria-checked": isSelected, "aria-label": `Select ${task.identifier}` };
    return h("button.mark.tick", { ...state, onclick, "data-row-key": "x" }, h("span", isSelected && icon("check")));
  }

  #row(task, tasks) {
    const { phase, since } = task;
    const questions = task.slots.filter((work) => work.question);
    const body = (kind, ...parts) => [h("div.row-body", { class: kind }, parts)];
    const side = (label, tone = "warn") => h("span.status", pill(label, tone), since && when(since));
    const cause = h("p.note.cause", withCode(capital(task.detail)));
    const pull = pullLine(task.pull_request);
    if (isMalformed(task)) return row(task, mark("alert", "bad"), null, side("Malformed", "bad"), body("fault", cause));
    if (task.approvals.length || (questions.length && phase !== "parked")) {
      const [name, label] = task.approvals.length ? ["shield", "Permission"] : ["prompt", "Question"];
      const requests = [task.approvals.map(approval), questions.map((work) => question(task, work))];
      return row(task, mark(name, "warn"), null, side(label), body("requests", requests));
    }
    if (phase === "review") {
      const tick = isSelectable(task) ? this.#tick(task) : mark("read", "warn");
      return row(
        task,
        tick,
        null,
        side(task.state),
        body("review", review(task, tasks, cause, this.#details.of(task))),
      );
    }
    if (phase === "parked") {
      const retry = button("Retry", "retry", () => act(issuePath(task.id, "retry")), guarded(task.id));
      const actions = h("div.actions", mayGoBack(task) && readButton(task), decisions(task, "data-row-key"), retry);
      const why = h("p.note.cause", withCode(`Parked: ${task.detail}`));
      return row(task, mark("pause", "warn"), null, side("Parked"), body("parked", footer([why, pull], actions)));
    }
    if (phase === "landing") {
      const actions = !task.landed && h("div.actions", decisions(task, "data-row-key"), tryAgainButton(task));
      const held = body("held", footer([cause, pull], actions));
      return row(task, mark("merge", "bad"), null, side("Landing held", "bad"), held);
    }
    return row(task, mark("alert", "bad"), null, side("Held", "bad"), body("fault", cause));
  }
}

const footer = (text, actions) => h("div.row-footer", h("div", text), actions);

const readButton = (task) =>
  h(
    "a.button",
    { href: issueAddress(task.id, { tab: "changes" }), "data-row-key": "d" },
    icon("diff"),
    task.slots.length > 1 ? "Compare" : "Review",
  );

/** The work is approved already, and only its own commit is approved again. */
function tryAgainButton(task) {
  const { slot, submitted_commit: commit } = chosenWork(task) ?? {};
  const label = waivesChecks(task.pull_request) ? "Merge without checks" : "Try again";
  return button(label, "retry", () => act(issuePath(task.id, "land"), { slot, commit }), guarded(task.id));
}

function review(task, tasks, cause, { comment, change }) {
  const isEnsemble = task.slots.length > 1;
  const hasSummary = task.slots.some((work) => work.summary);
  const work = keptWork(change ? { ...task, slots: [{ ...task.slots[0], change }] } : task, tasks);
  const rounds =
    task.rounds > 0 && h("span.note", { title: "How often it has been sent back" }, plural(task.rounds, "round"));
  // With no delivery, a person accepts the work by finishing its issue.
  const move = !app.state.has_delivery && button("Move", "move", askToMove(task), guarded(task.id));
  const account = hasSummary ? !isEnsemble && summary(task.slots[0]) : comment && gist(comment);
  return [
    hasSummary || comment ? [account, cautions(task)] : cause,
    pullLine(task.pull_request),
    isEnsemble && work,
    footer([!isEnsemble && work, rounds], h("div.actions", readButton(task), decisions(task, "data-row-key"), move)),
  ];
}

function question(task, { slot, markdown: text }) {
  const isEnsemble = task.slots.length > 1;
  return h(
    "div.question",
    { key: `question ${slot}` },
    isEnsemble && h("b", `Slot ${slot}`),
    markdown(text),
    composer(task.id, {
      slot: isEnsemble ? slot : null,
      draft: isEnsemble ? `${task.id} ${slot}` : task.id,
      placeholder: "Your answer…",
      "aria-label": `Answer ${task.identifier}`,
      "data-row-key": "s",
    }),
  );
}
