// One issue: what was said, what its agents changed and did, and why it does or does not run.

import { Resource, act, get, issuePath } from "../api.js";
import { app, changing, redraw, setAddress } from "../app.js";
import { h } from "../dom.js";
import { due, duration, elapsed, plural, sentence } from "../format.js";
import { blockersFirst } from "../landing.js";
import { nameOf, reasonLabel, runLabel, slotOf, sortIntoLanes } from "../lanes.js";
import { approval } from "../parts/approval.js";
import { composer } from "../parts/composer.js";
import { conversation } from "../parts/conversation.js";
import { askToCancel, askToMove } from "../parts/dialogs.js";
import { icon } from "../parts/icons.js";
import { steps } from "../parts/items.js";
import { pullPanel } from "../parts/pull.js";
import { timeline } from "../parts/timeline.js";
import { whyPanel } from "../parts/why.js";
import {
  Folds,
  button,
  choice,
  facts,
  issueAddress,
  outcomeIcon,
  outsideLink,
  panel,
  pill,
  spentBy,
  when,
} from "../parts/widgets.js";
import { cautions, decisions, keptWork } from "../parts/work.js";
import { reviewView } from "../review/view.js";
import { guarded } from "../misclicks.js";

const TRACKER_PATIENCE_MS = 700;
const TONES = { retry_not_due: "bad", terminal: "good", malformed: "bad" };
const WORK_TITLES = { checking: "Work being checked", review: "Work to review", landing: "Work being landed" };
const TABS = [
  ["conversation", "Conversation", "c"],
  ["changes", "Changes", "d"],
  ["timeline", "Timeline", "m"],
];

export function issuePage(name, query) {
  let chosenRun = query.run ?? null;
  const usualTab = chosenRun ? "timeline" : "conversation";
  let tab = TABS.some(([each]) => each === query.tab) ? query.tab : usualTab;
  let recipient; // A slot, or "all". Until a person picks one, it is the chosen run's.
  let trace = timeline(name, chosenRun);
  let actions = 0;
  let identifier = name;
  const folds = new Folds();
  const why = new Resource(() => get(issuePath(name, "why")));
  const past = new Resource(() => get("runs", { issue: why.value?.issue?.id ?? name, limit: 200 }));
  const said = new Resource(() => {
    if (!said.value) setTimeout(showWithoutComments, TRACKER_PATIENCE_MS);
    return get(issuePath(name, "conversation"));
  });
  const thread = conversation(said);
  const review = reviewView(name, query, () => keepAddress());
  const onAction = changing(() => actions++);
  addEventListener("acted", onAction);

  /** A slow tracker must not hold back what the ledger has. */
  async function showWithoutComments() {
    if (said.value || said.error) return;
    const partial = await get(issuePath(name, "conversation"), { comments: false }).catch(() => null);
    said.value ??= partial;
    redraw();
  }

  function keepAddress(isNewStep = false) {
    const shown = { tab: tab !== "conversation" || chosenRun ? tab : null, run: chosenRun };
    setAddress(
      `trace/${encodeURIComponent(name)}`,
      { ...shown, ...(tab === "changes" && review.address()) },
      isNewStep,
    );
  }

  function view() {
    const id = why.value?.issue?.id ?? said.value?.issue.id ?? name;
    const tasks = sortIntoLanes(app.state);
    const live = tasks.get(id);
    const running = live?.running ?? [];
    // Each `why` costs the tracker a request, so it is asked again only when the answer may have changed.
    const mark = JSON.stringify([
      actions,
      live?.phase,
      live?.needs_you,
      live?.state,
      live?.pull_request && live.detail,
      live?.waiting[0]?.reason,
      live?.slots.map((work) => work.submitted_commit),
      running.map((run) => run.run_id),
    ]);
    const reasons = why.use(mark, 60000);
    // A board is read at no cost, and tells nobody of an agent's comment.
    const patience = app.state.tracker === "local" ? 3000 : 30000;
    said.use(`${mark} ${live?.undelivered_messages}`, tab === "conversation" ? patience : Infinity);
    const runs = past.use(`${id} ${mark}`, running.length ? 3000 : 60000)?.runs ?? [];
    const issue = live ??
      reasons?.issue ??
      said.value?.issue ??
      (runs[0] && nameOf(runs[0])) ?? { id, identifier: name };
    const isKnown = Boolean(live || reasons?.issue);
    identifier = issue.identifier;
    const head = heading(issue, { live, tasks, reasons, runs, isKnown, hasDecisions: tab !== "changes" });
    if (tab === "changes")
      return [head, tabs(live), review.view({ task: live, tasks, runs, entries: said.value?.entries ?? [], mark })];
    const canWrite = isKnown && (live || reasons.reason !== "terminal");
    const pull = (live ?? said.value?.task)?.pull_request;
    const waiting = said.value?.entries.filter((entry) => entry.delivery === "waiting") ?? [];
    return [
      head,
      tabs(live),
      h(
        "div.split",
        h(
          "section.panel.stage",
          tab === "timeline" ? trace.view(runs, waiting) : thread.view(running),
          live?.approvals.length > 0 && h("div.approvals", { tabindex: 0 }, live.approvals.map(approval)),
          canWrite && messageBox(issue, live, runs),
        ),
        h(
          "aside.stack",
          WORK_TITLES[live?.phase] &&
            panel(WORK_TITLES[live.phase], null, h("div.kept", keptWork(live, tasks), cautions(live))),
          pull && pullPanel(pull),
          running.length > 0 && live.retrying.length > 0 && panel("Slots that wait", null, live.retrying.map(backoff)),
          whyPanel(why, folds),
          plans(running),
          runs.length > 0 &&
            panel("Runs", h("span.count", past.value.summary.total), h("div.runs", runs.map(runButton))),
        ),
      ),
    ];
  }

  function tabs(live) {
    const show = (each) =>
      changing(() => {
        tab = each;
        keepAddress(true);
      });
    const files = live?.change?.files;
    const link = ([each, label, key]) =>
      h(
        "button",
        { key: each, "aria-pressed": each === tab, "data-key": key, onclick: show(each) },
        label,
        each === "changes" && files > 0 && h("span.count", { "aria-hidden": true }, files),
      );
    const showAll = { onclick: changing(() => choose(null)), title: "Show all runs" };
    const only = tab === "timeline" && chosenRun && h("button.chip", showAll, `Only ${chosenRun}`, icon("close"));
    return h("div.tabs", { role: "group", "aria-label": "View" }, TABS.map(link), only);
  }

  function plans(running) {
    const found = trace.plans(running.map((run) => run.run_id));
    return found.map((plan) => {
      const slotLabel = runLabel(running.find((run) => run.run_id === plan.run));
      return panel(slotLabel ? `Plan of ${slotLabel}` : "Plan", null, steps(plan.steps));
    });
  }

  function messageBox(issue, live, runs) {
    const slots = live?.slots.length > 1 ? live.slots.map((work) => String(work.slot)) : [];
    const shownSlot = tab === "timeline" ? String(slotOf(runs.find((run) => run.id === chosenRun))) : null;
    const to = [recipient, shownSlot].find((each) => each === "all" || slots.includes(each)) ?? "all";
    const options = [["all", "All slots"], ...slots.map((slot) => [slot, `Slot ${slot}`])];
    const asks = live?.slots.some((work) => work.question);
    const invitation = live?.running.length ? "Tell the agent something…" : "Write to the next run…";
    return composer(issue.id, {
      slot: to === "all" ? null : Number(to),
      recipients: slots.length > 0 && choice("Recipient", options, to, (value) => (recipient = value)),
      placeholder: asks ? "Your answer…" : invitation,
      "aria-label": "Message to the agent",
      "data-key": "/",
    });
  }

  function choose(run) {
    trace.close();
    [chosenRun, recipient, tab, trace] = [run?.id ?? null, undefined, "timeline", timeline(name, run?.id)];
    if (slotOf(run) != null) review.showSlot(run.slot_index);
    keepAddress();
  }

  function runButton(run) {
    const onclick = changing(() => choose(run.id === chosenRun ? null : run));
    const took = run.ended_at ? duration(run.duration_ms) : elapsed(run.started_at);
    const reason = { class: run.outcome !== "canceled" && "bad", title: run.failure_reason };
    return h(
      "button.run",
      { key: run.id, onclick, "aria-pressed": run.id === chosenRun },
      outcomeIcon(run.outcome),
      h(
        "span.what",
        h("span.line", h("b", run.id), runLabel(run) && pill(runLabel(run)), h("span.note", when(run.started_at))),
        facts(run.agent_kind, run.worker_host, took, spentBy([run])),
        run.failure_reason && h("span.reason", reason, run.failure_reason),
      ),
    );
  }

  function close() {
    trace.close();
    review.close();
    removeEventListener("acted", onAction);
  }

  function drawn() {
    trace.drawn();
    thread.drawn();
  }

  return { name: "issue", title: () => identifier, view, close, drawn };
}

const backoff = ({ slot_index: slot, error, due_at: at }) =>
  h(
    "div.verdict",
    { key: slot },
    h("p", h("b", `Slot ${slot}`), ` runs again ${due(at)}.`),
    error && h("p.reason.bad", { title: error }, error),
  );

/** The phase; for an issue that is queued or has no task, the reason why it does not run. */
function status(live, { phase, reason }) {
  if (!live && phase === "landed") return pill("Landed", "good");
  if (live?.phase === "working") return live.needs_you ? pill("Needs you", "warn") : pill("Running", "live");
  if (live && live.phase !== "queued") return pill(sentence(live.phase), live.needs_you ? "warn" : "live");
  return reason && pill(reasonLabel(reason), TONES[reason]);
}

/** The one that has waited longest after this one, and then round again. */
function nextToReview(issue, tasks) {
  const inReview = [...tasks.values()].filter((task) => task.phase === "review");
  const waiting = blockersFirst(inReview.sort((one, other) => Date.parse(one.since) - Date.parse(other.since)));
  const next = waiting[(waiting.findIndex((task) => task.id === issue.id) + 1) % waiting.length];
  const attributes = next && { href: issueAddress(next.id, { tab: "changes" }), title: next.title, "data-key": "]" };
  return next && next.id !== issue.id && h("a.more", attributes, `Next to review: ${next.identifier}`, icon("chevron"));
}

function heading(issue, { live, tasks, reasons, runs, isKnown, hasDecisions }) {
  const canRetry =
    live?.phase === "parked" || (["queued", "working"].includes(live?.phase) && live.retrying.length > 0);
  const canCancel = ["queued", "working", "asking", "checking", "landing"].includes(live?.phase) && !live.landed;
  const retry = () => act(issuePath(issue.id, "retry"));
  return h(
    "div.heading",
    h(
      "div",
      h(
        "p.crumbs",
        h("a.back", { href: "#/", "aria-label": "Back to the overview" }, icon("back")),
        h("span.identifier", issue.identifier),
        status(live, reasons ?? {}),
        nextToReview(issue, tasks),
      ),
      h("h1", issue.title ?? issue.identifier),
      h("p.note", facts(issue.state, runs.length > 0 && plural(runs.length, "run"), spentBy(runs))),
    ),
    h(
      "div.actions",
      outsideLink(issue.url, { class: "button" }, icon("external"), "Tracker"),
      isKnown && button("Move", "move", askToMove(issue)),
      canCancel && button("Cancel", "stop", askToCancel(issue)),
      hasDecisions && live && decisions(live, "data-key"),
      canRetry && button("Retry now", "retry", retry, { class: "primary", ...guarded(issue.id) }),
    ),
  );
}
