// What has landed and what that took, for the History page.

import { h } from "../dom.js";
import { count, dollars, duration, leftOut, plural } from "../format.js";
import { atLeast, figure } from "./figures.js";
import { facts, issueAddress, panel, table, when } from "./widgets.js";

const BY_AGENT = [
  ["Agent", "grow"],
  ["Landed", "number"],
  ["Rounds", "number"],
  ["Median time", "number wide"],
  ["Tokens", "number wide"],
  ["Cost", "number wide"],
  ["Cost each", "number"],
];
const LANDINGS = [
  ["Issue", "grow"],
  ["Agent", "wide"],
  ["Rounds", "number wide"],
  ["Runs", "number wide"],
  ["Time to land", "number wide"],
  ["Tokens", "number wide"],
  ["Cost", "number"],
  ["Landed", "number"],
];

const took = (ms) => (ms == null ? "–" : duration(ms));

/** `pager` turns the pages of the landed issues. */
export function outcomes({ summary, by_agent: agents, landings, not_landed: rest }, pager) {
  if (!summary.landed) return h("p.unlanded", "No issue landed in this selection. ", notLanded(rest));
  return [
    headline(summary),
    h("p.unlanded", notLanded(rest), rest.runs > 0 && " The figures above leave that out."),
    panel("Landed by agent", null, table(BY_AGENT, agents.map(agentRow))),
    panel("Landed issues", pager, table(LANDINGS, landings.map(landingRow))),
  ];
}

function headline(summary) {
  const { landed, landed_without_rounds: atOnce, cost_usd: cost } = summary;
  return h(
    "div.figures.flat",
    figure("Landings", landed.toLocaleString("en"), `In ${plural(summary.runs, "run")}`),
    figure("Rounds", summary.rounds.toLocaleString("en"), `${atOnce || "None"} landed at the first try`),
    figure("Time to land", took(summary.median_time_to_land_ms), "Median, from the first run"),
    figure(
      "Cost per landing",
      atLeast(summary, summary.cost_per_landing_usd),
      cost == null ? "None reported" : leftOut(summary.unpriced_runs) || `${dollars(cost)} in all`,
    ),
  );
}

function notLanded({ issues, runs, total_tokens: tokens, cost_usd: cost, unpriced_runs: unpriced }) {
  if (!runs) return "Nothing in this selection was spent on issues that have not landed.";
  const amount = cost != null ? dollars(cost) : tokens ? `${count(tokens)} tokens` : null;
  const where = ` went to ${plural(issues, "issue")} that ${issues === 1 ? "has" : "have"} not landed`;
  if (!amount) return [h("b", plural(runs, "run")), where, "."];
  const unknown = cost != null && unpriced > 0 && `, ${unpriced} of them with no price`;
  return [h("b", amount), where, `, in ${plural(runs, "run")}`, unknown, "."];
}

const agentRow = (agent) => [
  agent.agent_kind,
  agent.agent_kind,
  agent.landed,
  agent.rounds,
  took(agent.median_time_to_land_ms),
  count(agent.total_tokens),
  atLeast(agent),
  atLeast(agent, agent.cost_per_landing_usd),
];

function landingRow(landing) {
  const link = h("a.title", { href: issueAddress(landing.issue_id), "data-stop": true }, landing.issue_title);
  return [
    `${landing.issue_id} ${landing.landed_at}`,
    h(
      "div.what",
      h("h3", h("span.identifier", landing.issue_identifier), link),
      h("p.narrow", facts(landing.agent_kind, plural(landing.rounds, "round"), took(landing.time_to_land_ms))),
    ),
    landing.agent_kind,
    landing.rounds,
    landing.runs,
    took(landing.time_to_land_ms),
    count(landing.total_tokens),
    atLeast(landing),
    when(landing.landed_at),
  ];
}
