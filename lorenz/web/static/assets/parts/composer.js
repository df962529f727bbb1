// A box for a message to an issue's agent.

import { act, issuePath } from "../api.js";
import { redraw } from "../app.js";
import { h } from "../dom.js";
import { drafted, keepDraft } from "../drafts.js";
import { icon } from "./icons.js";

/** With a `slot`, only that one of an ensemble gets the message. `attributes` are the text box's. */
export function composer(issueId, { slot = null, draft = issueId, recipients, ...attributes }) {
  const name = `message ${draft}`;
  const onsubmit = async (event) => {
    event.preventDefault();
    const box = event.target.elements.text;
    const text = box.value;
    // What was typed meanwhile stays, and so does a message that was refused.
    if (text.trim() && (await act(issuePath(issueId, "say"), { text, slot })) && box.value.startsWith(text))
      keepDraft(name, (box.value = box.value.slice(text.length)));
    redraw();
  };
  const onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    event.target.form.requestSubmit();
  };
  return h(
    "form.composer",
    { key: name, onsubmit },
    recipients,
    h("textarea", { name: "text", rows: 1, onkeydown, ...drafted(name), ...attributes }),
    h("button.button.primary", { "aria-label": "Send" }, icon("send")),
  );
}
