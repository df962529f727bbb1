// What has landed, past runs, and what they cost.

import { Resource, get } from "../api.js";
import { app, changing, now, setAddress } from "../app.js";
import { h } from "../dom.js";
import { count, dollars, duration, leftOut, plural, sum, sumKnown } from "../format.js";
import { runsMark } from "../lanes.js";
import { columnChart, meter } from "../parts/charts.js";
import { atLeast, figure } from "../parts/figures.js";
import { outcomes } from "../parts/outcomes.js";
import {
  OUTCOMES,
  button,
  choice,
  empty,
  failure,
  issueAddress,
  loading,
  outcomeIcon,
  panel,
  searchBox,
  segments,
  table,
  when,
} from "../parts/widgets.js";

const PAGE_ROWS = 25;
const LANDINGS_A_PAGE = 10; // As the daemon sends them.
const DAY_MS = 86400000;
const USUAL_DAYS = "30";
// A number is `days` in the address, and a length is `since`.
const PERIODS = [
  ["12h", "Last 12 hours"],
  ["24h", "Last 24 hours"],
  ["1", "Today"],
  ["7", "Last 7 days"],
  ["30", "Last 30 days"],
  ["90", "Last 90 days"],
  ["0", "All time"],
];
const A_TIME = "time";
const LENGTHS = { m: "minute", h: "hour", d: "day", w: "week" };
const MEASURES = {
  cost_usd: { label: "Cost", format: dollars, unit: 0.01 },
  total_tokens: { label: "Tokens", format: count, unit: 1 },
  runs: { label: "Runs", format: count, unit: 1 },
};
const COLUMNS = [
  ["Issue", "grow"],
  ["Run", "wide"],
  ["Agent", "wide"],
  ["Took", "number wide"],
  ["Tokens", "number wide"],
  ["Cost", "number"],
  ["Ended", "number"],
];
const dayName = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", timeZone: "UTC" });

export function historyPage(query) {
  // All that a person chooses here is in the address. What is empty is left out of it.
  const address = {
    q: query.q ?? "",
    outcome: query.outcome ?? "",
    agent: query.agent ?? "",
    days: !query.since && /^\d{1,5}$/.test(query.days) ? String(Number(query.days)) : "",
    since: query.since ?? "",
    measure: Object.hasOwn(MEASURES, query.measure) ? query.measure : "",
    page: pageNumber(query.page),
    landed_page: pageNumber(query.landed_page),
  };
  const offset = -new Date().getTimezoneOffset();
  let day = null;
  const past = new Resource(() => {
    const { page, landed_page: landedPage, days, since, ...rest } = address;
    return get("history", {
      ...rest,
      ...(since ? { since: momentOf(since)?.toISOString() ?? since } : { days: days || USUAL_DAYS }),
      limit: PAGE_ROWS,
      skip: skipped(page, PAGE_ROWS),
      skip_landings: skipped(landedPage, LANDINGS_A_PAGE),
      utc_offset: offset,
    });
  });

  function go(changes) {
    Object.assign(address, changes);
    setAddress("history", address);
  }

  const narrow = (changes) => go({ ...changes, page: "", landed_page: "" });
  const setting = (name) => (value) => narrow({ [name]: value });

  function view() {
    const { state } = app;
    const unlanded = state.tasks.filter((task) => !task.landed).map((task) => task.id); // A landing needs no run.
    const found = past.use(JSON.stringify([address, runsMark(state), unlanded]), state.running.length ? 10000 : 60000);
    const endings = Object.entries(OUTCOMES).map(([name, { label }]) => [name, label]);
    const agents = [...new Set([...(found?.agents ?? []), address.agent])].filter(Boolean).map((name) => [name, name]);
    return [
      h(
        "div.heading",
        h("h1", "History"),
        h(
          "div.filters",
          searchBox("Search runs", address.q, setting("q")),
          choice("Outcome", [["", "Any outcome"], ...endings], address.outcome, setting("outcome")),
          choice("Agent", [["", "Any agent"], ...agents], address.agent, setting("agent")),
          period(),
        ),
      ),
      failure(past),
      found ? sections(found) : !past.error && loading(),
    ];
  }

  function period() {
    const moment = momentOf(address.since);
    const chosen = moment ? A_TIME : address.since || address.days || USUAL_DAYS;
    const isListed = moment || PERIODS.some(([value]) => value === chosen);
    const options = [...PERIODS, ...(isListed ? [] : [[chosen, periodName(chosen)]]), [A_TIME, "Since…"]];
    const onChoose = (value) => {
      if (value === A_TIME) narrow({ days: "", since: localTime(new Date(now() - DAY_MS)) });
      else narrow(/^\d+$/.test(value) ? { days: value, since: "" } : { days: "", since: value });
    };
    const onchange = changing(({ target }) => momentOf(target.value) && narrow({ since: target.value }));
    const input = { type: "datetime-local", "aria-label": "Since", max: "9999-12-31T23:59", onchange };
    return [
      choice("Period", options, chosen, onChoose),
      moment && h("input.since", { ...input, created: (node) => (node.value = localTime(moment)) }),
    ];
  }

  function sections(found) {
    const landed = found.outcomes?.summary.landed;
    // A run's outcome, id or failure says nothing of whole issues.
    const showsOutcomes = found.outcomes && !address.outcome && (landed || found.outcomes.not_landed.runs);
    const runs = found.summary.total > 0 && report(found);
    if (!showsOutcomes) return runs || nothing(found);
    const pages = landed > LANDINGS_A_PAGE && pager("landed_page", LANDINGS_A_PAGE, landed);
    return [
      h(
        "section.part",
        { key: "outcomes", "aria-label": "Outcomes" },
        h("h2", "Outcomes"),
        outcomes(found.outcomes, pages),
      ),
      runs && h("section.part", { key: "runs", "aria-label": "All runs" }, h("h2", "All runs"), runs),
    ];
  }

  function report(found) {
    const { summary, by_agent: agents, other_issues: others } = found;
    const tokens = sum(agents, (each) => each.total_tokens);
    const cost = sumKnown(agents, (each) => each.cost_usd);
    const unpriced = sum(agents, (each) => each.unpriced_runs);
    const measure = address.measure || (cost ? "cost_usd" : tokens ? "total_tokens" : "runs");
    const { label, format, unit } = MEASURES[measure];
    const failed = summary.failed + summary.stalled;
    const judged = summary.success + failed;
    const measures = segments(
      "Measure",
      Object.entries(MEASURES).map(([name, each]) => [name, each.label]),
      measure,
      (value) => go({ measure: value }),
    );
    const chart = columnChart(calendar(found, measure), { format, unit, chosen: day, onChoose: (key) => (day = key) });
    const issueName = ({ latest: run }) => [
      h("span.identifier", run.issue_identifier),
      h("a", { href: issueAddress(run.issue_id) }, run.issue_title),
    ];
    return [
      h(
        "div.figures.flat",
        figure("Runs", summary.total.toLocaleString("en"), `${summary.running} running, ${summary.canceled} canceled`),
        figure(
          "Succeeded",
          judged ? `${Math.floor((100 * summary.success) / judged)}%` : "–",
          `${failed || "None"} failed or stalled`,
        ),
        tokens
          ? figure("Tokens", count(tokens), `${count(tokens / summary.total)} a run`)
          : figure("Tokens", "–", "None reported"),
        figure("Cost", dollars(cost), cost == null ? "None reported" : leftOut(unpriced) || "As the agents report it"),
      ),
      h(
        "div.spend",
        h(
          "div.stack",
          panel(`${label} by day`, measures, chart),
          panel(
            `${label} by agent`,
            null,
            ranking(agents, measure, (row) => row.agent_kind),
          ),
        ),
        panel(`${label} by issue`, null, ranking(found.by_issue, measure, issueName, others.issues > 0 && others)),
      ),
      panel("Runs", pager("page", PAGE_ROWS, summary.total), table(COLUMNS, found.runs.map(runRow))),
    ];
  }

  /** Days of the period that had no runs have a column too. */
  function calendar({ by_day: rows, since }, measure) {
    const byDay = new Map(rows.map((row) => [Date.parse(row.day), row]));
    const dayOf = (at) => Math.floor((at + offset * 60000) / DAY_MS) * DAY_MS;
    const today = Math.max(dayOf(now()), Date.parse(rows.at(-1).day));
    const daysFrom = (first) => Math.max(1, (today - first) / DAY_MS + 1);
    const inPeriod = since ? daysFrom(dayOf(Date.parse(since))) : Infinity;
    const length = Math.min(366, inPeriod, Math.max(7, daysFrom(Date.parse(rows[0].day))));
    return Array.from({ length }, (_, index) => {
      const key = today - (length - 1 - index) * DAY_MS;
      const row = byDay.get(key);
      return { key, label: dayName.format(key), value: row?.[measure] ?? 0, detail: row ? spendOf(row) : "No runs" };
    });
  }

  /** `name` is the page's in the address. */
  function pager(name, size, total) {
    const page = address[name] || 1;
    const lastPage = Math.ceil(total / size);
    const turn = (label, to, disabled) =>
      button(
        label,
        null,
        changing(() => go({ [name]: pageNumber(to) })),
        { disabled, class: "small" },
      );
    const range = page > lastPage ? "Past the end" : `${skipped(page, size) + 1}–${Math.min(total, page * size)}`;
    return h(
      "div.actions",
      h("span.note", `${range} of ${total}`),
      turn("Newer", Math.min(page - 1, lastPage), page === 1),
      turn("Older", page + 1, page >= lastPage),
    );
  }

  return { name: "history", title: () => "History", view };
}

/** Empty for the first page, and for what is no number. */
const pageNumber = (text) => (/^\d{1,9}$/.test(text) && Number(text) > 1 ? Number(text) : "");
const skipped = (page, size) => ((page || 1) - 1) * size;

/** Null unless `since` is a date or a time. One that names no zone is in the browser's. */
function momentOf(since) {
  if (!/^\d{4}-\d\d-\d\d/.test(since)) return null;
  const moment = new Date(since.length === 10 ? `${since}T00:00` : since); // A bare date would be read as UTC.
  return Number.isNaN(moment.getTime()) ? null : moment;
}

const localTime = (moment) => new Date(moment - moment.getTimezoneOffset() * 60000).toISOString().slice(0, 16);

/** Of a period that was typed into the address. */
function periodName(value) {
  const [, number, unit] = /^(\d+)([mhdw]?)$/.exec(value) ?? [];
  return number ? `Last ${plural(Number(number), LENGTHS[unit || "d"])}` : "Unknown period";
}

function spendOf({ runs, total_tokens: tokens, cost_usd: cost, unpriced_runs: unpriced }) {
  const parts = [
    cost != null && dollars(cost),
    tokens > 0 && `${count(tokens)} tokens`,
    `${plural(runs, "run")}${unpriced ? `, ${unpriced} with no price` : ""}`,
  ];
  return parts.filter(Boolean).join(" · ");
}

/** `others` is the remainder, which has no meter, since it may outweigh the first row. */
function ranking(rows, measure, name, others) {
  const sorted = rows.toSorted((one, other) => (other[measure] ?? 0) - (one[measure] ?? 0));
  const isCost = measure === "cost_usd";
  const amount = (row) => h("span.amount", isCost ? atLeast(row) : MEASURES[measure].format(row[measure]));
  const lacking = (row) => isCost && row.unpriced_runs > 0 && h("p.note", leftOut(row.unpriced_runs));
  return h(
    "ol.ranking",
    sorted.map((row) => h("li", h("span.name", name(row)), amount(row), meter(row[measure] / sorted[0][measure]))),
    others && h("li.others", h("span.name", plural(others.issues, "other issue")), amount(others), lacking(others)),
  );
}

const nothing = ({ agents }) =>
  agents.length
    ? empty("search", "No run matches", h("p", "Try a longer period, or fewer filters."))
    : empty("clock", "No runs yet", h("p", "Each run will be listed here, with its outcome, tokens and cost."));

function runRow(run) {
  const link = h("a.title", { href: issueAddress(run.issue_id, { run: run.id }), "data-stop": true }, run.issue_title);
  const reason = run.failure_reason && h("p.note.detail", { title: run.failure_reason }, run.failure_reason);
  return [
    run.id,
    h(
      "div.named",
      outcomeIcon(run.outcome),
      h("div.what", h("h3", h("span.identifier", run.issue_identifier), link), reason),
    ),
    run.id,
    run.role === "reviewer" ? `${run.agent_kind} (reviewer)` : run.agent_kind,
    duration(run.duration_ms),
    run.usage_partial && run.tokens.total_tokens
      ? h("span", { title: "A turn was cut short, so it spent more" }, `≥ ${count(run.tokens.total_tokens)}`)
      : count(run.tokens.total_tokens),
    dollars(run.cost.estimated_cost_usd),
    run.ended_at ? when(run.ended_at) : "–",
  ];
}
