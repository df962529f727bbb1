// Submitted work: the size of its change, what the checks made of it, and what a person can do.

import { app } from "../app.js";
import { h } from "../dom.js";
import { capital, plural } from "../format.js";
import { chosenWork, stackPosition } from "../landing.js";
import { guarded } from "../misclicks.js";
import { askToLand, askToRework } from "./decisions.js";
import { tally } from "./diff.js";
import { icon } from "./icons.js";
import { gist } from "./markdown.js";
import { button, issueAddress, pill } from "./widgets.js";

const VERDICTS = { approve: ["approves", "good"], changes: ["objects", "warn"], none: ["gave no verdict", "warn"] };

export function verdictPill(verdict, reviewer) {
  const [words, tone] = VERDICTS[verdict];
  return pill(reviewer ? `${reviewer} ${words}` : capital(words), tone);
}

export function size({ change, submitted_commit: commit }) {
  if (change?.files > 0) return [h("span.note", plural(change.files, "file")), tally([change])];
  return (change || commit) && h("span.note", "No change");
}

export const checks = (work) => [
  work.verified != null && (work.verified ? pill("Verified", "good") : pill("Not verified")),
  mergePill(work),
  work.verdict && verdictPill(work.verdict, work.reviewer),
];

function mergePill({ merges_cleanly: isClean, conflicts, clashes }) {
  if (conflicts.length) return pill("Conflicts with the base", "bad");
  if (clashes.length) return pill("Clashes with earlier work", "warn");
  return isClean && pill("Merges cleanly", "good");
}

export function stackNote(task, tasks) {
  const position = stackPosition(task, tasks);
  const after = position?.after.length ? `, after ${position.after.join(" and ")}` : "";
  return position && h("span.note.stacked", icon("stack"), `${position.number} of ${position.size} in a stack${after}`);
}

export function cautions(task) {
  const count = task.undelivered_messages;
  const unread = count > 0 && `${plural(count, "message")} ${count > 1 ? "wait" : "waits"} for its agent`;
  return [...task.cautions, unread].map((text) => text && h("p.note.warn", `${capital(text)}.`));
}

export const summary = (work) => work.summary && !work.question && gist(work.markdown);

/** One line of facts for each slot. An ensemble's lines also have their summaries, and a button unless chosen. */
export function keptWork(task, tasks) {
  if (task.slots.length === 1) {
    const [work] = task.slots;
    const branch = !app.state.has_delivery && work.branch && h("code", work.branch);
    return h("p.work", branch, size(work), checks(work), stackNote(task, tasks));
  }
  const action = (work) => mayLandUnread(work) && work.slot !== task.choice && landButton(task, work);
  return [
    h(
      "div.slots",
      task.slots.map((work) => slotWork(task, work, action(work))),
    ),
    stackNote(task, tasks),
  ];
}

export const slotWork = (task, work, action) =>
  h(
    "div.slot-work",
    { key: work.slot },
    h(
      "div",
      h(
        "p.work",
        h("a", { href: issueAddress(task.id, { tab: "changes", slot: work.slot }) }, h("b", `Slot ${work.slot}`)),
        work.agent && h("span.note", work.agent),
        !app.state.has_delivery && work.branch && h("code", work.branch),
        size(work),
        checks(work),
        work.slot === task.choice && pill("Chosen", "live"),
      ),
      summary(work),
    ),
    action,
  );

export const landButton = (task, work, attributes) =>
  button(task.slots.length > 1 ? `Land slot ${work.slot}` : "Land", "merge", askToLand([{ task, work }]), {
    ...guarded(`${task.id} ${work.slot} ${work.submitted_commit}`),
    ...attributes,
  });

/** If the agent has gone on since, only the review view shows what would land. */
const mayLandUnread = (work) => work?.can_land && !work.has_moved_on;

export const mayGoBack = (task) =>
  ["checking", "review", "landing", "parked"].includes(task.phase) && !task.landed && task.slots.some(hasWork);

const hasWork = (work) => work.verified != null || work.branch || work.change;

/** The buttons for work that waits for a decision. `keyAttribute` says where their keys apply. */
export function decisions(task, keyAttribute) {
  const work = chosenWork(task);
  const tone = task.phase === "review" && work?.offered && "primary";
  return [
    (task.phase === "review" || mayGoBack(task)) &&
      button("Send back", "return", askToRework(task), { ...guarded(task.id), [keyAttribute]: "b" }),
    mayLandUnread(work) && landButton(task, work, { class: tone, [keyAttribute]: "l" }),
  ];
}
