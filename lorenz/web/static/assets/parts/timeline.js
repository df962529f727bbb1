// A trace as runs and collapsible turns. It stays at its end until a person scrolls away.

import { app, changing, redraw } from "../app.js";
import { h } from "../dom.js";
import { count, duration, elapsed, fullTime, plural } from "../format.js";
import { Trace } from "../trace.js";
import { icon } from "./icons.js";
import { deliveredViews, itemView, waitingView, wording } from "./items.js";
import { Folds, button, empty, facts, failure, loading, outcomeIcon, pill } from "./widgets.js";

const KEPT_ITEMS = 1500;
const NEAR_END_PX = 40;
const GIST_CHARACTERS = 200;
const JOB_ID = /^(job|chore)-/; // Older traces have `chore-N`.
const ENDINGS = { completed: "success", failed: "failed", cancelled: "canceled" };

export function timeline(issue, onlyRun) {
  const trace = new Trace(issue, onlyRun);
  const folds = new Folds();
  const resizing = new ResizeObserver(() => drawn());
  let scroller, drawnSize, lastTop;
  let following = true;
  let fromEnd = null; // The distance to keep while earlier items go in above.

  const isAtEnd = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END_PX;
  const size = () => `${scroller.scrollHeight} ${scroller.clientHeight}`;

  function onscroll() {
    // Neither our own scroll nor one that a change of size forced is a person leaving.
    const hasLeft = scroller.scrollTop < lastTop && size() === drawnSize;
    following = isAtEnd() || (following && !hasLeft);
    lastTop = scroller.scrollTop;
    redraw();
  }

  /** To open a section is to read it, so the view goes there and stays. */
  function onclick(event) {
    const handle = event.target.closest("[aria-expanded]");
    if (!handle) return;
    following = false;
    requestAnimationFrame(() => {
      if (handle.matches(".head") && handle.parentNode.offsetHeight < scroller.clientHeight)
        handle.parentNode.scrollIntoView({ block: "nearest" });
      following = isAtEnd();
      redraw();
    });
  }

  function created(node) {
    scroller = node;
    drawnSize = null;
    resizing.disconnect();
    resizing.observe(node);
    if (!following) node.scrollTop = lastTop;
  }

  async function loadEarlier() {
    await trace.loadEarlier();
    [fromEnd, following] = [scroller.scrollHeight - scroller.scrollTop, false];
    redraw();
  }

  /** `waiting` has the messages that no agent has got yet: {author, at, markdown}. */
  function view(runs = [], waiting = []) {
    if (following && trace.items) trace.keepLast(KEPT_ITEMS);
    const groups = arrange(trace.items ?? []);
    const latest = groups.findLast((group) => group.parts.some((part) => part.isTurn)) ?? groups.at(-1);
    const lastOfSlots = new Map(groups.map((group) => [group.slot, group]));
    // With no daemon to ask, the last run of each slot may still go on.
    const isLive = (group) =>
      app.state ? app.state.running.some((each) => each.run_id === group.run) : lastOfSlots.get(group.slot) === group;
    const isEnsemble = groups.some((group) => group.slot > 0);
    const groupView = (group) => {
      const record = runs.find((each) => each.id === group.run);
      const hasSiblings = record ? record.ensemble_size > 1 : isEnsemble;
      const slotLabel = group.slot < 0 ? "reviewer" : (hasSiblings || group.slot > 0) && `slot ${group.slot}`;
      return runView(group, record, { slotLabel, isLive: isLive(group), isLast: group === latest });
    };
    const isMissing = trace.error?.status === 404;
    const nothing = empty(
      "clock",
      "Nothing on record",
      h("p", "When an agent works on this issue, each step shows here as it happens."),
    );
    const jump = changing(() => ([following, drawnSize] = [true, null]));
    const isLoaded = trace.items || isMissing;
    const placeholder = () => (isLoaded ? !waiting.length && nothing : !trace.error && loading());
    return h(
      "div.timeline",
      { key: `timeline ${onlyRun}` },
      h(
        "div.scroller",
        { tabindex: 0, role: "region", "aria-label": "Timeline", created, onscroll, onclick },
        !isMissing && failure(trace),
        trace.before != null && h("div.earlier", button("Load earlier", null, loadEarlier, { class: "small" })),
        groups.length ? groups.map(groupView) : placeholder(),
        waiting.length > 0 && h("div.undelivered", waiting.map(waitingView)),
      ),
      !following && button("Latest", "down", jump, { class: "latest" }),
    );
  }

  function runView({ run, parts }, record, { slotLabel, isLive, isLast }) {
    const [first] = parts[0].items;
    const lastTurn = parts.findLast((part) => part.isTurn);
    const about = facts(record?.agent_kind, slotLabel, fullTime(record?.started_at ?? first.at));
    // A call that began long before its turn ended may not have come again to say that it is closed.
    const mayGrow = (part) => isLive && (part === parts.at(-1) || part === lastTurn) && !hasEnded(part);
    const items = (part) => tidy(part.items).map((item) => itemView(item, folds, mayGrow(part)));
    const isCurrent = (part) => (isLast || isLive) && part === lastTurn;
    const partView = (part) =>
      part.isTurn
        ? turnView(part, items, { slotLabel, isRunning: mayGrow(part), openAtFirst: isCurrent(part) })
        : h("div.loose", { key: part.items.at(0).id }, items(part));
    return h(
      "section.run-group",
      { key: run },
      run && h("header", h("h3", JOB_ID.test(run) ? "Cleanup" : run), about),
      parts.map(partView),
    );
  }

  function turnView(part, items, { slotLabel, isRunning, openAtFirst }) {
    const [first, last] = [part.items[0], part.items.at(-1)];
    const key = `turn ${first.id}`;
    // A turn that gains its beginning from an earlier page is still the one that was being read.
    const isOpen = folds.isOpen(key, openAtFirst || part.items.some((item) => folds.wasOpened(`turn ${item.id}`)));
    const withoutEnding = isRunning ? "running" : "canceled";
    const outcome = hasEnded(part) ? ENDINGS[last.status] : withoutEnding;
    const calls = part.items.filter((item) => item.kind === "tool").length;
    const took =
      outcome === "running" && app.state ? elapsed(first.at) : duration(Date.parse(last.at) - Date.parse(first.at));
    const words =
      part.items.findLast((item) => item.kind === "turn_end" && item.text) ??
      part.items.findLast((item) => item.kind === "message");
    return h(
      "section.turn",
      { key },
      h(
        "button.fold",
        folds.handle(key),
        icon("chevron"),
        h("b", first.kind === "turn" ? `Turn ${first.number ?? ""}` : "Turn, continued"),
        slotLabel && pill(slotLabel),
        h("span.gist", !isOpen && words && wording(words).slice(0, GIST_CHARACTERS)),
        facts(calls > 0 && plural(calls, "call"), part.tokens > 0 && `${count(part.tokens)} tokens`, took),
        outcomeIcon(outcome),
      ),
      // A folded turn still shows what people said in it.
      isOpen ? h("div.items", items(part)) : part.items.some((item) => item.messages) && deliveriesOf(part),
    );
  }

  /** The end moves when items come, and also when something beside the timeline takes room from it. */
  function drawn() {
    if (!scroller?.isConnected) return;
    if (fromEnd !== null) scroller.scrollTop = scroller.scrollHeight - fromEnd;
    else if (following && size() !== drawnSize) scroller.scrollTop = scroller.scrollHeight;
    if (fromEnd !== null || size() !== drawnSize) lastTop = scroller.scrollTop;
    [fromEnd, drawnSize] = [null, size()];
  }

  /** [{run, slot, steps}], for those of the runs that have a plan in the part of the trace that is loaded. */
  function plans(runIds) {
    const planOf = (run) => trace.items?.findLast((item) => item.kind === "plan" && item.run === run);
    const found = runIds.map(planOf).filter((plan) => plan?.steps);
    return found.map(({ run, slot, steps }) => ({ run, slot, steps }));
  }

  function close() {
    trace.close();
    resizing.disconnect();
  }

  return { view, drawn, plans, close };
}

const hasEnded = (part) => part.items.at(-1).kind === "turn_end";
const deliveriesOf = (part) => h("div.items", part.items.map(deliveredViews));

/** Runs, in the order of their start; in each, its turns and what lies between them. */
function arrange(items) {
  const OUTSIDE = ["hook", "note", "stderr", "unknown"];
  const groups = Map.groupBy(items, (item) => item.run);
  return [...groups].map(([run, own]) => {
    const parts = [];
    let part, spentBefore;
    for (const item of own) {
      const beginsTurn = item.kind === "turn" || (!part?.isTurn && !OUTSIDE.includes(item.kind));
      if (!part || beginsTurn) parts.push((part = { isTurn: beginsTurn, items: [] }));
      if (item.number === 1 || item.title === "workspace_prepared") spentBefore = 0;
      part.items.push(item);
      if (item.kind === "turn_end") {
        // The lines have the run's total so far.
        part.tokens = (item.usage?.totalTokens ?? 0) - spentBefore;
        [spentBefore, part] = [item.usage?.totalTokens ?? spentBefore, null];
      }
    }
    return { run, slot: own[0].slot, parts };
  });
}

/** One plan, where it first came and as it stands now; and adjacent lines of stderr as one. */
function tidy(items) {
  const plans = items.filter((item) => item.kind === "plan");
  const kept = [];
  for (const item of items) {
    const last = kept.at(-1);
    if (item === plans[0]) kept.push({ ...item, steps: plans.at(-1).steps });
    else if (item.kind === "stderr" && last?.kind === "stderr")
      kept[kept.length - 1] = { ...last, text: `${last.text ?? ""}\n${item.text ?? ""}` };
    else if (item.kind !== "plan") kept.push(item);
  }
  return kept;
}
