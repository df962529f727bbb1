// Every issue that Lorenz deals with, in the lane of its phase.

import { Resource, get } from "../api.js";
import { app, changing, now, setAddress } from "../app.js";
import { h } from "../dom.js";
import { capital, due, duration, plural } from "../format.js";
import { nameOf, reasonLabel, runsMark, sortIntoLanes, trackerName } from "../lanes.js";
import { AttentionLane } from "../parts/attention.js";
import { askForIssue } from "../parts/dialogs.js";
import { figures } from "../parts/figures.js";
import { icon } from "../parts/icons.js";
import { hover, lane, mark, row } from "../parts/rows.js";
import { card, mergingRow, queueRow, runningRow } from "../parts/running.js";
import {
  button,
  empty,
  facts,
  failure,
  loading,
  outcomeIcon,
  outsideLink,
  pill,
  searchBox,
  when,
  withCode,
} from "../parts/widgets.js";

const MOST_CARDS = 9;
const USUAL_ROWS = 8;
const USUAL_ATTENTION_ROWS = 50;
// These have a row or a banner already.
const SHOWN_FINDINGS = [
  ...["approval", "question", "checking", "review", "landing", "landing_held", "parked", "malformed"],
  ...["crash_loop", "stopping", "storage_error", "poll_error", "forge_error", "stale_workflow", "paused", "hold"],
];

export function overviewPage(query) {
  let text = query.q ?? "";
  const unfolded = new Set();
  const attention = new AttentionLane();
  const past = new Resource(() => get("overview", { q: text.trim() }));
  const why = new Resource(() => get("why"));

  function view() {
    const { state } = app;
    const wanted = text.trim().toLowerCase();
    const cause = `${runsMark(state)} ${state.tasks.map((task) => task.id).sort()} ${wanted}`;
    const recent = past.use(cause, state.running.length ? 3000 : 30000);
    if (!recent) return failure(past) || loading();
    const tasks = sortIntoLanes(state);
    const finished = [];
    for (const record of recent.issues) {
      const { issue_id: id, outcome } = record.latest;
      if (tasks.has(id)) tasks.get(id).record = record;
      else if (outcome !== "running" && !isOpen(record.task)) finished.push({ ...nameOf(record.latest), record });
    }
    // The daemon also finds an issue by its runs.
    const isShown = (task) => task.record || `${task.identifier} ${task.title}`.toLowerCase().includes(wanted);
    const found = [...tasks.values()].filter(isShown);
    const search = (value) => setAddress("", { q: (text = value) });
    return [
      h(
        "div.heading",
        h("div", h("h1", "Overview"), h("p.note", subtitle(state))),
        searchBox("Search issues", text, search),
      ),
      failure(past),
      figures(state, recent.periods, [...tasks.values()].filter((task) => task.lane === "waiting").length),
      attention.view(tasks, isShown, (issues, draw) => list("attention", issues, draw, null, USUAL_ATTENTION_ROWS)),
      found.length || finished.length
        ? board(
            Object.groupBy(found, (task) => task.lane),
            finished,
            recent.finished,
            wanted,
          )
        : noIssues(wanted),
    ];
  }

  function noIssues(searching) {
    if (!searching) return welcome();
    return empty("search", "No issue matches", h("p", "The search covers identifiers, titles, run ids and failures."));
  }

  function runningView(running) {
    if (running.length > MOST_CARDS) return list("running", running, runningRow);
    return h("div.cards", { class: running.length === 4 && "four" }, running.map(card));
  }

  function board({ landing = [], running = [], waiting = [], retrying = [] }, finished, finishedCount, searching) {
    const idle = !searching && h("div.rows.idle", findings() ?? h("p.note", "No agent is at work."));
    const atWork = running.length ? runningView(running) : idle;
    const [landingName, landingRow] = app.state.forge ? ["Merging", mergingRow] : ["Merge queue", queueRow];
    return [
      landing.length > 0 && lane(landingName, "live", landing.length, list("queue", landing, landingRow)),
      atWork && lane("Running", "live", running.length, atWork),
      h(
        "div.halves",
        h(
          "div.stack",
          retrying.length > 0 && lane("Retrying", "bad", retrying.length, list("retrying", retrying, retryingRow)),
          lane("Waiting", "quiet", waiting.length, list("waiting", waiting, waitingRow, "Nothing waits.")),
        ),
        lane(
          "Finished",
          "good",
          finishedCount,
          list("finished", finished, finishedRow, "Nothing has finished."),
          h("a.more", { href: "#/history" }, "All runs", icon("chevron")),
        ),
      ),
    ];
  }

  function list(name, issues, draw, ifNone, usual = USUAL_ROWS) {
    if (!issues.length) return h("div.rows.idle", h("p.note", ifNone));
    const isWhole = unfolded.has(name);
    const onclick = changing(() => unfolded.delete(name) || unfolded.add(name));
    const label = isWhole ? "Show fewer" : `Show ${issues.length - usual} more`;
    return h(
      "div.rows",
      { class: name },
      (isWhole ? issues : issues.slice(0, usual)).map(draw),
      issues.length > usual && h("button.rest", { onclick, "aria-expanded": isWhole }, label),
    );
  }

  function findings() {
    const { poll, paused, tasks } = app.state;
    const all = why.use(`${poll.last_poll_at} ${paused} ${tasks.length}`)?.findings ?? [];
    const list = all.filter(({ reason }) => !SHOWN_FINDINGS.includes(reason));
    return list.length
      ? list.map(({ detail, fix }) => h("p.note", h("strong", `${capital(detail)}. `), withCode(fix)))
      : null;
  }

  return { name: "overview", title: () => "Overview", view, close: () => attention.close() };
}

const isOpen = (task) => task && !["landed", "closed"].includes(task.phase);

function welcome() {
  const { tracker, active_states: states, last_poll_error: error } = app.state;
  const where = states.map((state) => `“${state}”`).join(" or ");
  if (error)
    return empty("alert", "The tracker can't be read", h("p", withCode("`lorenz doctor --live` checks its settings.")));
  return empty(
    "inbox",
    "No issues yet",
    h("p", `An agent starts as soon as an issue is in ${where}.`),
    tracker === "local"
      ? [
          button("Add the first issue", "plus", askForIssue, { class: "primary" }),
          h("p.note", withCode('From a terminal: `lorenz add "Fix the flaky test"`')),
        ]
      : h("p.note", withCode("If one is there already, `lorenz why ISSUE` says what holds it back.")),
  );
}

function subtitle({ tracker, board_url: address, poll }) {
  const name = trackerName(tracker);
  const source = outsideLink(address, { class: "board", title: address }, name, icon("external")) ?? name;
  return facts(source, poll.last_poll_at ? h("span", "polled ", when(poll.last_poll_at)) : "first poll under way");
}

function retryingRow(issue) {
  const [{ error, attempt, due_at: at }] = issue.retrying;
  const [held] = issue.waiting;
  const next =
    held && !["retry_not_due", "eligible"].includes(held.reason)
      ? pill(reasonLabel(held.reason))
      : `retry ${attempt} ${Date.parse(at) > now() + 1000 ? due(at) : "is due"}`;
  return row(issue, mark("retry", error ? "bad" : "quiet"), hover(error ?? "It goes on in a new run."), next);
}

function waitingRow(issue) {
  const held = issue.reserving.length ? { reason: "eligible", detail: "Waiting for a worker" } : issue.waiting[0];
  // An issue that was shelved, or is just being sent back, is no candidate, and so is in neither list.
  const label = held ? reasonLabel(held.reason) : issue.state;
  return row(issue, mark("clock", "quiet"), hover(capital((held ?? issue).detail)), pill(label));
}

function finishedRow(issue) {
  const { latest: run, runs, task } = issue.record;
  const side = (label, tone) => h("span.status", label && pill(label, tone), when(task?.since ?? run.ended_at));
  if (task?.landed) {
    const { branch, commit, is_empty: isEmpty } = task.landed;
    const where = isEmpty ? `Landed on ${branch}, with no change` : `Landed on ${branch} as ${commit.slice(0, 8)}`;
    return row(issue, mark("merge", "good"), facts(where, task.rounds > 0 && plural(task.rounds, "round")), side());
  }
  const summary = facts(
    app.state.has_delivery && task && "Not landed",
    run.agent_kind,
    duration(run.duration_ms),
    runs > 1 ? plural(runs, "run") : plural(run.turn_count, "turn"),
  );
  // A run can succeed and its issue be cancelled, so the mark is the issue's where that is known.
  const sign = task
    ? mark(task.is_cancelled ? "stopped" : "done", task.is_cancelled ? "quiet" : "good")
    : outcomeIcon(run.outcome);
  return row(issue, sign, run.failure_reason && !task ? hover(run.failure_reason) : summary, side(task?.state));
}
