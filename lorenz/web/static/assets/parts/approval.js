// An agent's request for permission, with the buttons that answer it.

import { act, issuePath } from "../api.js";
import { h } from "../dom.js";
import { explicit } from "../format.js";
import { guarded } from "../misclicks.js";
import { button, when } from "./widgets.js";

/** A request that waits for a person. The command is never cut or scrolled by itself, and the buttons follow its end. */
export function approval(request) {
  const answer = (verb) => () => act(issuePath(request.issue_id, verb), { request: request.id });
  const guard = guarded(`${request.run_id} ${request.id}`);
  const hasBoth = request.command && request.command !== request.title;
  return h(
    "div.approval",
    { key: request.id },
    h(
      "div",
      h(
        "p.note",
        `${request.run_id} asks for permission${hasBoth ? `: ${explicit(request.title)}` : ""} · `,
        when(request.asked_at),
      ),
      h("pre.code", explicit(request.command || request.title)),
      request.rule && h("p.note.rule", "Rule: ", h("code", explicit(request.rule))),
    ),
    h(
      "div.actions",
      button("Deny", "close", answer("deny"), guard),
      button("Approve", "check", answer("approve"), { class: "primary", ...guard }),
    ),
  );
}
