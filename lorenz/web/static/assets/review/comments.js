// Comments on lines that have not been sent. The browser keeps them as they are typed.
// One is {id, slot, path, side, line, commit, code, text}.

import { forget, recall, remember } from "../app.js";
import { ofProject } from "../drafts.js";

const stored = (issueId) => ofProject(`comments ${issueId}`);
export const allComments = (issueId) => JSON.parse(recall(stored(issueId)) ?? "[]");
const keep = (issueId, comments) =>
  comments.length ? remember(stored(issueId), JSON.stringify(comments)) : forgetComments(issueId);

export const lineComments = (issueId, slot) => allComments(issueId).filter((comment) => comment.slot === slot);
export const forgetComments = (issueId) => forget(stored(issueId));

export function removeComment(issueId, { id }) {
  keep(
    issueId,
    allComments(issueId).filter((comment) => comment.id !== id),
  );
}

/** One with no text is not kept. */
export function saveComment(issueId, comment) {
  const byId = new Map([...allComments(issueId), comment].map((each) => [each.id, each]));
  keep(
    issueId,
    [...byId.values()].filter((each) => each.text.trim()),
  );
}

export const placeOf = ({ path, side, line }) => `${path}:${line}${side === "old" ? " (removed)" : ""}`;
