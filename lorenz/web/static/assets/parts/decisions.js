// The dialogs in which a person lands work, or sends it back.

import { act, issuePath, post } from "../api.js";
import { app, changing, toast } from "../app.js";
import { h } from "../dom.js";
import { drafted, keepDraft } from "../drafts.js";
import { plural } from "../format.js";
import { withBlockers } from "../landing.js";
import { sortIntoLanes } from "../lanes.js";
import { forgetComments, lineComments, placeOf, removeComment } from "../review/comments.js";
import { field, opening } from "./dialogs.js";
import { tally } from "./diff.js";
import { button, withCode } from "./widgets.js";

/** It names the commits that were on show, so that a later one is not approved unseen. */
export const askToLand = (choices) => () => {
  const plan = withBlockers(choices, sortIntoLanes(app.state));
  const title = plan.length > 1 ? `Land ${plan.length} issues?` : `Land ${plan[0].task.identifier}?`;
  const note = h("p.note", "The merge queue checks what you approve on today's base, and then lands it.");
  opening(title, [h("ol.landing-plan", plan.map(planLine)), note], "Approve and land", () => land(plan))();
};

function planLine({ task, work, neededBy }) {
  const unsent = lineComments(task.id, work.slot).length;
  return h(
    "li",
    h("p.name", h("span.identifier", task.identifier), h("b", task.title)),
    h(
      "p.work",
      task.slots.length > 1 && h("span", `Slot ${work.slot}`),
      h("code", work.commit.slice(0, 8)),
      work.change && [h("span.note", plural(work.change.files, "file")), tally([work.change])],
    ),
    work.summary && h("p.gist-of-work", withCode(work.summary)),
    neededBy && h("p.note.warn", `It lands too, since ${neededBy} builds on it.`),
    work.conflicts?.length > 0 && h("p.note.warn", "It conflicts with the base, so it will go back to its agent."),
    work.verdict === "changes" && h("p.note.warn", "This overrules its reviewer, who asked for changes."),
    task.phase === "checking" && h("p.note.warn", "Its reviewer has not given a verdict yet."),
    unsent > 0 && h("p.note.warn", `Your ${plural(unsent, "line comment")} will not be sent.`),
  );
}

async function land(plan) {
  const issues = plan.map(({ task, work }) => ({ issue: task.id, slot: work.slot, commit: work.commit }));
  const results = (await post("land", { issues })).issues;
  const { refused = [], approved = [] } = Object.groupBy(results, (result) =>
    result.outcome === "refused" ? "refused" : "approved",
  );
  approved.forEach(({ id }) => forgetComments(id));
  const names = approved.length > 3 ? `${approved.length} issues` : approved.map((each) => each.identifier).join(", ");
  const news = approved.length ? [`${names} ${approved.length > 1 ? "are" : "is"} approved for the merge queue.`] : [];
  if (refused.length)
    throw new Error([...refused.map((each) => `${each.identifier} was refused. ${each.message}`), ...news].join("\n"));
  toast(news[0], "good");
  return true;
}

/** With no slot, an ensemble's work goes back to the chosen slot, or else to all. */
export function askToRework(task, slot = task.slots.length > 1 ? task.choice : 0) {
  const isEnsemble = task.slots.length > 1;
  const draft = `rework ${task.id}`;
  const comments = () => lineComments(task.id, slot);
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
    isEnsemble && h("p.note", slot == null ? "It goes back to every slot." : `It goes back to slot ${slot} alone.`),
    field(
      comments().length ? "Anything else?" : "What should change?",
      h("textarea", { name: "text", rows: 5, required: !comments().length, ...drafted(draft) }),
    ),
    comments().length > 0 && [
      h("h3", plural(comments().length, "line comment")),
      h("ul.unsent-comments", comments().map(commentLine)),
    ],
  ];
  return opening(`Send ${task.identifier} back`, body, "Send it back", async ({ text }) => {
    const sent = comments();
    const lines = sent.map(({ path, line, side, commit, code, text }) => ({ path, line, side, commit, code, text }));
    if (!(await act(issuePath(task.id, "rework"), { text, slot: isEnsemble ? slot : null, comments: lines })))
      return false;
    keepDraft(draft, "");
    sent.forEach((comment) => removeComment(task.id, comment));
    return true;
  });
}
