// The cards and rows of issues on which an agent or the merge queue is at work.

import { now } from "../app.js";
import { h } from "../dom.js";
import { capital, due, duration, elapsed } from "../format.js";
import { runLabel } from "../lanes.js";
import { icon } from "./icons.js";
import { pullLine } from "./pull.js";
import { hover, mark, row, title } from "./rows.js";
import { facts, outcomeIcon, pill, spentBy } from "./widgets.js";

const QUIET_MS = 60000;
const QUEUE_STAGES = Object.entries({ waiting: "Queued", checking: "Check", merging: "Merge", finishing: "Finish" });

const doing = (run) => run.last_message ?? "Starting…";

export function runningRow(issue) {
  const [run] = issue.running;
  const detail = run ? doing(run) : capital(issue.detail);
  return row(issue, outcomeIcon("running"), detail, run && elapsed(run.started_at), pullLine(issue.pull_request));
}

/** Of approved work that a forge is to merge. */
export const mergingRow = (issue) =>
  row(issue, outcomeIcon("running"), hover(capital(issue.detail)), elapsed(issue.since), pullLine(issue.pull_request));

export function queueRow(issue) {
  const reached = QUEUE_STAGES.findIndex(([name]) => name === issue.queue_stage);
  const step = ([, label], index) =>
    h("li", { class: index < reached && "passed", "aria-current": index === reached ? "step" : null }, label);
  const stages = h("ol.stages", { "aria-label": "Progress" }, QUEUE_STAGES.map(step));
  const sign = reached > 0 ? outcomeIcon("running") : mark("clock", "quiet");
  return row(issue, sign, hover(capital(issue.detail)), elapsed(issue.since), stages);
}

export function activity(run, isBrief) {
  const silence = now() - Date.parse(run.last_event_at ?? run.started_at);
  return h(
    "p.activity",
    { key: run.run_id, class: isBrief && "brief" },
    icon("spinner", "live"),
    h(
      "span",
      runLabel(run) && h("b", `${capital(runLabel(run))} `),
      silence > QUIET_MS && h("b.warn", `Quiet for ${duration(silence, 1)} `),
      doing(run),
    ),
  );
}

/** Of a slot whose siblings go on. */
const backoff = ({ slot_index: slot, error, due_at: at }) =>
  h(
    "p.activity.brief",
    { key: `slot ${slot}` },
    icon("retry", error ? "bad" : "quiet"),
    h("span", h("b", `Slot ${slot} `), `runs again ${due(at)}${error ? `: ${error}` : ""}`),
  );

export function card(issue) {
  const { running: runs, retrying, phase, state } = issue;
  const [first] = runs;
  const attempt = first && (first.retry_attempt ? `retry ${first.retry_attempt}` : `turn ${first.turn_count + 1}`);
  const isCrowded = runs.length + retrying.length > 1;
  return h(
    "article.card",
    { key: issue.id },
    h(
      "header",
      h("span.identifier", issue.identifier),
      phase === "working" ? pill(state) : pill(capital(phase), "live"),
      first && h("span.timer", elapsed(first.started_at)),
    ),
    h("h3", title(issue)),
    h(
      "div.doing",
      first
        ? [runs.map((run) => activity(run, isCrowded)), retrying.map(backoff)]
        : h("p.activity", icon("spinner", "live"), h("span", capital(issue.detail))),
    ),
    pullLine(issue.pull_request),
    first && h("footer", facts(first.agent_kind, first.worker_host, attempt), facts(spentBy(runs))),
  );
}
