// What has been said about an issue, from its description on. It stays at its end until a person scrolls away.

import { h } from "../dom.js";
import { markdown } from "./markdown.js";
import { icon } from "./icons.js";
import { activity } from "./running.js";
import { banner, failure, issueAddress, loading, pill, when } from "./widgets.js";
import { verdictPill } from "./work.js";

const NEAR_END_PX = 40;
const KINDS = {
  comment: ["prompt", "commented"],
  message: ["send", "wrote to the agent"],
  rework: ["return", "sent it back"],
  question: ["question", "asked", "warn"],
  submission: ["diff", "submitted", "live"],
  verdict: ["shield", "reviewed"],
  approval: ["check", "approved", "good"],
  landing: ["merge", "landed it", "good"],
  note: ["info", "noted"],
};
const DELIVERIES = {
  delivered: ["Delivered", "good"],
  waiting: ["Not delivered yet", "warn"],
  dropped: ["Never delivered", "bad"],
};
const AUTHORS = new Map(Object.entries({ operator: "You", lorenz: "Lorenz", agent: "The agent" }));

const prose = (holder) => (holder.shown ??= markdown(holder.markdown));

/** `resource` loads the conversation route. */
export function conversation(resource) {
  let scroller, drawnValue;
  let following = true;

  const onscroll = () => (following = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END_PX);
  const created = (node) => ([scroller, drawnValue, following] = [node, null, true]);

  function view(running) {
    const said = resource.value;
    return h(
      "div.scroller.conversation",
      { key: "conversation", tabindex: 0, role: "region", "aria-label": "Conversation", created, onscroll },
      failure(resource),
      said ? thread(said, running) : !resource.error && loading(),
    );
  }

  function drawn() {
    if (!scroller?.isConnected || resource.value === drawnValue) return;
    drawnValue = resource.value;
    if (following) scroller.scrollTop = scroller.scrollHeight;
  }

  return { view, drawn };
}

function thread({ issue, task, description, entries, comments_error: error }, running) {
  const body = description.text.trim() ? prose(description) : h("p.note", "This issue has no description.");
  const timeline = h(
    "a",
    { href: issueAddress(issue.id, { tab: "timeline" }) },
    running.map((run) => activity(run, true)),
  );
  return [
    error && banner("warn", "alert", "The tracker's comments could not be read.", error),
    h("article.entry.is-description", h("header", icon("read"), h("b", "Description")), body),
    entries.map((entry, index) => entryView(entry, index, issue, task?.slots.length > 1)),
    running.length > 0 && h("div.at-work", timeline),
  ];
}

function entryView(entry, index, issue, isEnsemble) {
  const { kind, author, slot, commit, outcome, delivery } = entry;
  const [name, verb, tone] = KINDS[kind];
  const changes = commit && issueAddress(issue.id, { tab: "changes", slot, version: commit });
  return h(
    "article.entry",
    { key: index, class: `is-${kind}-entry` },
    h(
      "header",
      icon(name, tone),
      h("b", AUTHORS.get(author) ?? author),
      h("span.note", verb),
      commit && h("a.commit", { href: changes, title: "Show this change" }, h("code", commit.slice(0, 8))),
      isEnsemble && slot != null && pill(`slot ${slot}`),
      outcome === "verified" && pill("Verified", "good"),
      kind === "verdict" && verdictPill(outcome),
      delivery && pill(...DELIVERIES[delivery]),
      entry.at && when(entry.at),
    ),
    entry.text.trim() && prose(entry),
  );
}
