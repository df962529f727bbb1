// The dialogs in which a person lands work, or sends it back.

import { act, issuePath, post } from "../api.js";
import { app, changing, toast } from "../app.js";
import { h } from "../dom.js";
import { drafted, keepDraft } from "../drafts.js";
import { plural } from "../format.js";
import { waivesChecks, withBlockers } from "../landing.js";
import { sortIntoLanes } from "../lanes.js";
import { allComments, forgetComments, lineComments, placeOf, removeComment } from "../review/comments.js";
import { field, opening } from "./dialogs.js";
import { pullLine } from "./pull.js";
import { button, choice } from "./widgets.js";
import { cautions, size, summary } from "./work.js";

/** It names the commits that were on show, so that a later one is not approved unseen. */
export const askToLand = (choices) => () => {
  const plan = withBlockers(choices, sortIntoLanes(app.state));
  const title = plan.length > 1 ? `Land ${plan.length} issues?` : `Land ${plan[0].task.identifier}?`;
  const note = h(
    "p.note",
    app.state.forge
      ? "Lorenz merges a pull request once its checks have passed and the forge's own rules are met."
      : "The merge queue checks what you approve on today's base, and then lands it.",
  );
  opening(title, [h("ol.landing-plan", plan.map(planLine)), note], "Approve and land", () => land(plan))();
};

function planLine({ task, work, neededBy }) {
  const unsent = allComments(task.id).length;
  const pull = task.pull_request;
  const lacksVerdict = task.phase === "checking" && (!app.state.forge || task.running.length > 0);
  return h(
    "li",
    h("p.name", h("span.identifier", task.identifier), h("b", task.title)),
    h(
      "p.work",
      task.slots.length > 1 && h("span", `Slot ${work.slot}`),
      h("code", work.submitted_commit.slice(0, 8)),
      size(work),
    ),
    pullLine(pull),
    summary(work),
    cautions(task),
    work.has_moved_on && h("p.note.warn", "It was sent back, and what its agent has done since will not land."),
    neededBy && h("p.note.warn", `It lands too, since ${neededBy} builds on it.`),
    work.conflicts?.length > 0 && h("p.note.warn", "It will go back to its agent, to resolve that."),
    work.verdict === "changes" && h("p.note.warn", "This overrules its reviewer, who asked for changes."),
    lacksVerdict && h("p.note.warn", "Its reviewer has not given a verdict yet."),
    waivesChecks(pull) && h("p.note.warn", "It will be merged without its checks."),
    unsent > 0 && h("p.note.warn", `Your ${plural(unsent, "line comment")} will not be sent.`),
  );
}

async function land(plan) {
  const issues = plan.map(({ task, work }) => ({ issue: task.id, slot: work.slot, commit: work.submitted_commit }));
  const results = (await post("land", { issues })).issues;
  const { refused = [], approved = [] } = Object.groupBy(results, (result) =>
    result.outcome === "refused" ? "refused" : "approved",
  );
  approved.forEach(({ id }) => forgetComments(id));
  const names = approved.length > 3 ? `${approved.length} issues` : approved.map((each) => each.identifier).join(", ");
  const purpose = app.state.forge ? "for merging" : "for the merge queue";
  const news = approved.length ? [`${names} ${approved.length > 1 ? "are" : "is"} approved ${purpose}.`] : [];
  if (refused.length)
    throw new Error([...refused.map((each) => `${each.identifier} was refused. ${each.message}`), ...news].join("\n"));
  toast(news[0], "good");
  return true;
}

const EVERY_SLOT = "all";

/** `slot` is the one on show. Otherwise it is the one that has comments, or the chosen one, or else all. */
export const askToRework = (task, slot) => () =>
  reworkDialog(task, slot ?? (task.slots.length > 1 ? (allComments(task.id)[0]?.slot ?? task.choice) : 0))();

function reworkDialog(task, slot) {
  const isEnsemble = task.slots.length > 1;
  const draft = `rework ${task.id}`;
  const comments = () => lineComments(task.id, slot);
  const recipients = [
    ...(task.choice == null ? [[EVERY_SLOT, "Every slot"]] : []),
    ...task.slots.map((work) => [String(work.slot), `Slot ${work.slot}`]),
  ];
  const choose = (value) => (slot = value === EVERY_SLOT ? null : Number(value));
  const othersNote = () => {
    const count = allComments(task.id).length - comments().length;
    return (
      count > 0 &&
      h("p.note.warn", `This leaves out ${plural(count, "line comment")}. Each goes only with its own slot.`)
    );
  };
  const commentLine = (comment) =>
    h(
      "li",
      { key: comment.id },
      h("div", h("code", placeOf(comment)), h("p.account", comment.text)),
      button(
        "Delete this comment",
        "close",
        changing(() => removeComment(task.id, comment)),
        { class: "bare" },
      ),
    );
  const body = () => [
    field(
      comments().length ? "Anything else?" : "What should change?",
      h("textarea", { name: "text", rows: 5, required: !comments().length, ...drafted(draft) }),
    ),
    isEnsemble && [choice("Who gets it", recipients, String(slot ?? EVERY_SLOT), choose), othersNote()],
    comments().length > 0 && [
      h("h3", plural(comments().length, "line comment")),
      h("ul.unsent-comments", comments().map(commentLine)),
    ],
  ];
  return opening(`Send ${task.identifier} back`, body, "Send it back", async ({ text }) => {
    const sent = comments();
    const lines = sent.map(({ path, line, side, commit, code, text }) => ({ path, line, side, commit, code, text }));
    // The daemon refuses it if that submission no longer waits. With no repository there is none to name.
    const commit = task.slots.find(
      (work) => work.submitted_commit && [null, work.slot].includes(slot),
    )?.submitted_commit;
    if (!commit && !sortIntoLanes(app.state).has(task.id))
      throw new Error(`${task.identifier} has been finished meanwhile.`);
    const request = { text, slot: isEnsemble ? slot : null, commit, comments: lines };
    if (!(await act(issuePath(task.id, "rework"), request))) return false;
    keepDraft(draft, "");
    sent.forEach((comment) => removeComment(task.id, comment));
    return true;
  });
}
