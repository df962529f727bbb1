// A task's pull request, with its checks and reviews. Every text in it comes from the forge.

import { h } from "../dom.js";
import { plural } from "../format.js";
import { waivesChecks } from "../landing.js";
import { icon } from "./icons.js";
import { outsideLink, panel, pill } from "./widgets.js";

const VERDICTS = {
  none: ["No checks yet", "quiet"],
  pending: ["Checks running", "live"],
  passed: ["Checks passed", "good"],
  failed: ["Checks failed", "bad"],
  cancelled: ["Checks cancelled", "warn"],
};
const CHECKS = {
  expected: ["Required, and has not reported", "clock", "warn"],
  pending: ["Running", "spinner", "live"],
  passed: ["Passed", "check", "good"],
  failed: ["Failed", "close", "bad"],
  cancelled: ["Cancelled", "stopped", "warn"],
};

function pullLink(pull) {
  const name = `Pull request #${pull.number}`;
  return outsideLink(pull.url, { class: "pull-link" }, name, icon("external")) ?? h("span", name);
}

export const pullLine = (pull) => pull && h("p.work.pull-line", pullLink(pull), pills(pull));

function pills(pull) {
  if (pull.state !== "open") return pull.state === "merged" ? pill("Merged", "good") : pill("Closed", "bad");
  return [
    checksPill(pull),
    pull.changes_requested_by.length > 0 && pill("Changes requested", "bad"),
    pull.approved_by.length > 0 && pill(`Approved by ${pull.approved_by.join(", ")}`, "good"),
    pull.is_draft && pill("Draft", "warn"),
    pull.is_queued && pill("In the forge's queue", "live"),
  ];
}

function checksPill(pull) {
  if (pull.is_outdated) return pill("Checks are of another commit");
  if (pull.checks_verdict === "none" && pull.is_green) return pill("No checks expected");
  return waivesChecks(pull) ? pill("Checks stuck", "bad") : pill(...VERDICTS[pull.checks_verdict]);
}

export const pullPanel = (pull) =>
  panel(
    "Pull request",
    null,
    h(
      "div.kept",
      pullLine(pull),
      h("p.note", h("code", pull.branch), pull.base && [" into ", h("code", pull.base)]),
      pullResults(pull),
    ),
  );

/** Each check and review. Those of a pull request that is over were not read to their end. */
export function pullResults(pull) {
  if (pull.state !== "open" || !(pull.checks.length || pull.reviews.length)) return null;
  const more = pull.check_count - pull.checks.length;
  return h(
    "ul.pull-results",
    { "aria-label": "Checks and reviews" },
    pull.checks.map(checkLine),
    more > 0 && h("li.note", `and ${plural(more, "more check")}`),
    pull.reviews.map((review) => reviewLine(review, pull.approved_by)),
  );
}

const result = ([label, name, tone], subject, remark) =>
  h(
    "li",
    h("span.mark", { role: "img", "aria-label": label, title: label }, icon(name, tone)),
    h("p", subject, " ", remark && h("span.note", remark)),
  );

const checkLine = ({ name, state, summary, url }) =>
  result(CHECKS[state], outsideLink(url, { class: "pull-link" }, name) ?? h("b", name), summary);

function reviewLine({ author, verdict }, approvers) {
  const who = h("b", author);
  if (verdict === "changes") return result(["Review", "edit", "bad"], who, "requests changes");
  if (approvers.includes(author)) return result(["Review", "done", "good"], who, "approves");
  return result(["Review", "done", "quiet"], who, "approved earlier, which no longer counts");
}
