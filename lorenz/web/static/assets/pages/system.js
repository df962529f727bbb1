// The daemon's processes, its workers and its events.

import { Resource, act, get } from "../api.js";
import { app, setAddress } from "../app.js";
import { h } from "../dom.js";
import { clock, due, duration, elapsed, fullTime, megabytes, plural, sum } from "../format.js";
import { runsMark, trackerName } from "../lanes.js";
import { meter } from "../parts/charts.js";
import {
  Folds,
  button,
  failure,
  issueAddress,
  loading,
  panel,
  pill,
  searchBox,
  table,
  when,
} from "../parts/widgets.js";

const EVENTS_SHOWN = 300;
const COLUMNS = [
  ["Process", "grow"],
  ["PID", "number wide"],
  ["Up", "number"],
  ["Memory", "number"],
  ["Restarts", "number wide"],
];
const ROLES = {
  supervisor: "Restarts the others",
  tracker: "Talks to the tracker",
  coordinator: "Decides and records",
  dispatcher: "Starts and watches runs",
  pool: "Leases workers",
  delivery: "Merges and lands work",
  web: "Serves this page",
};

export function systemPage({ q: text = "" } = {}) {
  const folds = new Folds();
  const tree = new Resource(() => get("actors"));
  const log = new Resource(() => get("events", { limit: EVENTS_SHOWN }));

  function filter(value) {
    text = value;
    setAddress("system", { q: text });
  }

  function view() {
    const { state } = app;
    const actors = tree.use(runsMark(state), 3000)?.actors;
    const events = log.use(JSON.stringify(state.recent_events[0]), 10000)?.events;
    const memory = actors && h("span.note", `${megabytes(sum(actors, (actor) => actor.memory_bytes))} in all`);
    return [
      h(
        "div.heading",
        h("h1", "System"),
        button("Poll now", "retry", () => act("refresh")),
      ),
      failure(tree) || failure(log),
      h(
        "div.spend",
        panel(
          "Supervision tree",
          memory,
          actors ? h("div.scroll.tree", table(COLUMNS, branches(actors).map(process))) : loading(),
        ),
        h("div.stack", panel("Daemon", null, daemon(state)), panel("Workers", null, workers(state))),
      ),
      panel("Events", searchBox("Filter events", text, filter), events ? eventList(events) : loading()),
    ];
  }

  function process({ actor, depth }, index, all) {
    const isLast = (all[index + 1]?.depth ?? 0) < depth;
    const run = app.state.running.find((each) => `session:${each.run_id}` === actor.name);
    const crash = actor.last_crash;
    const role = run
      ? h("a", { href: issueAddress(run.issue_id, { run: run.run_id }), "data-stop": true }, run.issue_identifier)
      : ROLES[actor.name];
    const name = h(
      "div.process",
      { class: `depth-${depth}${isLast ? " last" : ""}` },
      h(
        "p",
        h("i.dot", { class: actor.crash_looping || !actor.pid ? "bad" : "good" }),
        h("b", actor.name),
        h("span.note", role),
      ),
      crash &&
        h(
          "button.crash",
          folds.handle(actor.name),
          `${actor.crash_looping ? "Keeps crashing" : "Crashed"} `,
          when(crash.at),
          `: ${crash.cause}`,
        ),
      crash?.traceback && folds.isOpen(actor.name) && h("pre.code", { tabindex: 0 }, crash.traceback),
    );
    return [
      actor.name,
      name,
      actor.pid ?? "–",
      actor.uptime_ms == null ? "down" : duration(actor.uptime_ms),
      megabytes(actor.memory_bytes),
      actor.restarts,
    ];
  }

  function eventList(events) {
    const wanted = text.trim().toLowerCase();
    const found = events.filter(({ event, message }) => `${event} ${message}`.toLowerCase().includes(wanted));
    const line = ({ number, at, event, message, issue_id: issue }) =>
      h(
        "li",
        { key: number },
        h("time", { title: fullTime(at) }, clock(at)),
        h("span.event", { class: /fail|error|crash|stall|unavailable/.test(event) && "bad" }, event),
        issue
          ? h("a.message", { href: issueAddress(issue) }, message.replace(` ${event}`, ""))
          : h("span.message", message),
      );
    return found.length
      ? h("ol.events", { tabindex: 0 }, found.reverse().map(line))
      : h("p.note.padded", wanted ? `None of the last ${EVENTS_SHOWN} events matches.` : "No events yet.");
  }

  return { name: "system", title: () => "System", view };
}

/** Sessions go under the Dispatcher, which watches them. */
function branches(actors) {
  const isSession = (actor) => actor.name.startsWith("session:");
  const sessions = actors.filter(isSession).map((actor) => ({ actor, depth: 2 }));
  const branch = (actor) => [
    { actor, depth: actor.name === "supervisor" ? 0 : 1 },
    ...(actor.name === "dispatcher" ? sessions : []),
  ];
  return actors.filter((actor) => !isSession(actor)).flatMap(branch);
}

function daemon({ daemon: lock, poll, tracker, sandbox, active_states: states }) {
  const rows = [
    ["Version", app.about.version],
    ["Workflow", h("code", app.about.workflow_path)],
    lock && ["Workspaces", h("code", lock.workspace_root)],
    lock && ["Up", `${elapsed(lock.started_at)} on ${lock.hostname}`],
    ["Tracker", `${trackerName(tracker)}: ${states.join(", ")}`],
    ["Sandbox", sandbox.detail],
    [
      "Last poll",
      poll.last_poll_at ? [when(poll.last_poll_at), `, ${plural(poll.candidates, "candidate")}`] : "Not yet",
    ],
    ["Next poll", poll.status === "checking" ? "Under way" : poll.next_poll_at ? due(poll.next_poll_at) : "–"],
  ];
  return h(
    "dl.pairs",
    rows.filter(Boolean).map(([name, value]) => [h("dt", name), h("dd", value)]),
  );
}

function workers({ workers: pooled, running, max_concurrent_agents: most }) {
  const here = running.filter((run) => !run.worker_host).length;
  const list = pooled.length || !here ? pooled : [{ id: "This machine", state: "busy", runs: here, capacity: most }];
  const line = ({ id, host, state, runs, capacity, detail }) =>
    h(
      "li",
      { key: id },
      h("span.name", h("span", { title: id }, host || id), pill(state, runs ? "live" : "quiet")),
      h("span.amount", `${runs} / ${capacity}`),
      meter(runs / capacity),
      detail && h("p.note", detail),
    );
  return list.length ? h("ol.ranking.scroll", list.map(line)) : h("p.note.padded", "No worker is in use.");
}
