// The review of an issue's work. What is on show stays so until a person asks for something else.

import { Resource, get, issuePath } from "../api.js";
import { changing, recall, remember } from "../app.js";
import { h } from "../dom.js";
import { plural } from "../format.js";
import { slotOf } from "../lanes.js";
import { askToRework } from "../parts/decisions.js";
import { markdown } from "../parts/markdown.js";
import { pullLine, pullResults } from "../parts/pull.js";
import { tally } from "../parts/diff.js";
import { banner, button, choice, empty, facts, failure, loading, segments, spentBy } from "../parts/widgets.js";
import { cautions, checks, landButton, mayGoBack, slotWork, stackNote, summary } from "../parts/work.js";
import { guarded } from "../misclicks.js";
import { lineComments } from "./comments.js";
import { Files } from "./files.js";

const WORKSPACE = "workspace";
const LAYOUTS = Object.entries({ unified: "Unified", split: "Side by side" });
const isWide = matchMedia("(min-width: 761px)");

/** `onChange` is called when `address()` may have changed. */
export function reviewView(issue, query, onChange) {
  let wanted = { slot: query.slot, version: query.version, against: query.against };
  let expiries = 0;
  const files = new Files(issue, () => expiries++);
  const listing = new Resource(async () => {
    const asked = wanted;
    const reply = await get(issuePath(issue, "review"), asked);
    // A later submission must not take this one's place unseen. A workspace gives way to its submission.
    if (asked === wanted && reply.version !== WORKSPACE)
      Object.assign(asked, { slot: reply.slot, version: reply.version });
    files.take(reply);
    return { ...reply, asked };
  });
  let requests = 0;

  function show(next) {
    wanted = next;
    requests++;
    onChange();
  }

  function view({ task, tasks, runs, entries, mark }) {
    const isMoving = task?.running.length > 0 && listing.value?.version === WORKSPACE;
    const listed = listing.use(`${mark} ${requests} ${expiries}`, isMoving ? 5000 : 60000);
    if (listed?.asked !== wanted) {
      const back = button(
        "Show the latest",
        null,
        changing(() => show({})),
        { class: "small" },
      );
      return h("div.review", listing.error ? [failure(listing), wanted.version && h("p", back)] : loading());
    }
    const { slot, version, against } = listed;
    const shown = listed.versions.find((each) => each.id === version);
    const work = task?.slots.find((each) => each.slot === slot);
    // The task's facts are about its latest submission.
    const isEmptySubmission = work?.submitted_commit && !work.change?.files && !listed.files.length && !against;
    const current = work?.submitted_commit === version || isEmptySubmission ? work : null;
    const takesComments = task && !task.landed;
    const ownSides = against && against.slot !== slot ? ["new"] : ["old", "new"];
    const settings = {
      issueId: listed.issue_id,
      slot,
      commits: { old: against?.commit ?? null, new: shown?.kind === "submission" ? version : null },
      sides: takesComments ? ownSides : [],
      isSplit: isWide.matches && recall("layout") === "split",
    };
    return h(
      "div.review",
      failure(listing),
      task?.slots.length > 1 && ensemble(task, listed, runs),
      current && aboutWork(task, current, tasks, listed, entries),
      toolbar(listed, task, current),
      notices(listed, shown, task),
      listed.files.length ? files.view(listed, settings) : nothing(listed, runs),
    );
  }

  function aboutWork(task, work, tasks, { slot, version, versions, against }, entries) {
    const last = versions.filter((each) => each.kind === "submission").at(-2);
    const showNews = changing(() => show({ slot, version, against: last.id }));
    const news =
      last && !against && h("button.more", { onclick: showNews }, "Show what has changed since the last submission");
    const isAlone = task.slots.length === 1;
    const pull = (isAlone || slot === task.choice) && task.pull_request;
    const outcome = h("p.work", isAlone && checks(work), stackNote(task, tasks), news);
    const said = (kind, text) =>
      entries.findLast((each) => each.kind === kind && each.slot === slot && each.text === text);
    const [account, notes] = [said("submission", work.summary), said("verdict", work.notes)];
    return h(
      "section.panel.about-work",
      { "aria-label": "Submission" },
      account ? markdown(account.markdown) : summary(work),
      outcome,
      pull && [pullLine(pull), pullResults(pull)],
      notes?.text && h("div.reviewer-notes", h("b", notes.author), markdown(notes.markdown)),
      cautions(task),
    );
  }

  function ensemble(task, listed, runs) {
    const line = (work) => {
      const own = runs.filter((run) => slotOf(run) === work.slot);
      const pick = { "aria-pressed": work.slot === listed.slot, key: "show", class: "small" };
      const action = h(
        "div.actions",
        facts(spentBy(own)),
        button(
          `Show slot ${work.slot}`,
          null,
          changing(() => show({ slot: work.slot })),
          pick,
        ),
      );
      return slotWork(task, work, action);
    };
    return h("section.panel.about-work", { "aria-label": "Slots" }, h("div.slots", task.slots.map(line)));
  }

  function toolbar(listed, task, current) {
    const { slot, version, versions, against } = listed;
    const bases = comparisons(listed, task);
    const showAgainst = (commit) => show({ slot, version, against: commit || null });
    const slots = listed.slots.map((each) => [String(each), `Slot ${each}`]);
    return h(
      "div.review-bar",
      h(
        "div.actions",
        task && h("span.identifier", { title: task.title }, task.identifier),
        !task && slots.length > 1 && choice("Slot", slots, String(slot), (each) => show({ slot: each })),
        versions.length > 1 &&
          choice("Version", versions.map(versionOption).reverse(), version, (id) => show({ slot, version: id })),
        bases.length > 0 &&
          choice("Compared with", [["", "Whole change"], ...bases], against?.commit ?? "", showAgainst),
        listed.files.length > 0 &&
          h("p.work.totals", h("span.note", plural(listed.files.length, "file")), tally(listed.files)),
      ),
      h(
        "div.actions",
        isWide.matches &&
          listed.files.length > 0 &&
          segments("Layout", LAYOUTS, recall("layout") ?? "unified", (layout) => remember("layout", layout)),
        task && decisionsOn(listed, task, current),
      ),
    );
  }

  function notices({ slot, version, versions, note }, shown, task) {
    const latest = versions.findLast((each) => each.kind === "submission");
    const showLatest = (against) => changing(() => show({ slot, version: latest.id, against }));
    const small = { class: "small" };
    const isBehind = shown?.kind === "submission" && latest.id !== version;
    const hasUnseenSubmission = version === WORKSPACE && latest?.is_current && task?.phase === "review";
    return [
      isBehind &&
        banner(
          "warn",
          "info",
          "There is a newer submission.",
          `This is number ${shown.number} of ${latest.number}.`,
          h(
            "div.actions",
            button("Show what has changed", null, showLatest(version), small),
            button("Show it whole", null, showLatest(null), small),
          ),
        ),
      hasUnseenSubmission &&
        banner(
          "quiet",
          "info",
          "This is the workspace.",
          "Only a submission can land.",
          button("Show the submission", null, showLatest(null), small),
        ),
      note && banner("quiet", "info", "", note),
    ];
  }

  const address = () => ({
    slot: listing.value?.slots.length === 1 ? null : wanted.slot,
    version: wanted.version,
    against: wanted.against,
  });
  const showSlot = (slot) => listing.value?.slot !== slot && show({ slot });
  return { view, address, showSlot, close: () => files.close() };
}

function versionOption({ id, kind, number }) {
  if (kind === WORKSPACE) return [id, "Workspace"];
  return [id, kind === "earlier" ? `Earlier change ${number}` : `Submission ${number} · ${id.slice(0, 8)}`];
}

/** The earlier submissions, the latest first, and the other slots' own. */
function comparisons({ slot, version, versions }, task) {
  const submissions = versions.filter((each) => each.kind === "submission");
  const index = submissions.findIndex((each) => each.id === version);
  if (index < 0) return [];
  const others = task?.slots.filter((work) => work.slot !== slot && work.submitted_commit && work.change) ?? [];
  return [
    ...submissions
      .slice(0, index)
      .reverse()
      .map(({ id, number }) => [id, `Since submission ${number}`]),
    ...others.map((work) => [work.submitted_commit, `Against slot ${work.slot}`]),
  ];
}

/** Land names the commit that is on show. If that is no longer the latest, there is no such button. */
function decisionsOn({ issue_id: id, slot }, task, current) {
  const count = lineComments(id, slot).length;
  const label = count ? `Send back with ${plural(count, "comment")}` : "Send back";
  const back = { key: "back", class: count > 0 && "primary", "data-key": "b", ...guarded(id) };
  const land = { key: "land", class: !count && "primary", "data-key": "l" };
  const canSendBack = count > 0 || task.phase === "review" || mayGoBack(task);
  return [
    canSendBack && button(label, "return", askToRework(task, slot), back),
    current?.can_land && landButton(task, current, land),
  ];
}

function nothing({ against, version }, runs) {
  if (against) return empty("diff", "The two are the same", h("p", "No file differs between them."));
  if (runs.length || version !== WORKSPACE) return empty("diff", "Nothing has changed", h("p", "No file differs."));
  return empty("diff", "No changes yet", h("p", "What an agent changes shows here, and is kept after cleanup."));
}
