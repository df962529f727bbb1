// The headline figures, each with its recent history.

import { h } from "../dom.js";
import { count, dollars, duration, leftOut, plural, sum } from "../format.js";
import { sparkbars, sparkline } from "./charts.js";

export const figure = (label, value, note, { chart, tone, span } = {}) =>
  h(
    "section.figure",
    { key: label, "--hue": tone && `var(--${tone})`, "aria-label": label },
    h("h2", label, span && h("span", span)),
    h("p.value", value),
    h("p.note", note),
    chart,
  );

/** The cost of a row of spend, or a share of it, marked if some of its runs have no price. */
export const atLeast = ({ cost_usd: whole, unpriced_runs: unpriced }, cost = whole) =>
  cost != null && unpriced ? h("span", { title: leftOut(unpriced) }, `≥ ${dollars(cost)}`) : dollars(cost);

/** Tokens and cost show only if some agent reports them. */
export function figures(state, periods, waiting) {
  // By the periods' own times: the clock moves on between replies, and the figures must not.
  const step = Date.parse(periods[1].start) - Date.parse(periods[0].start);
  const span = `last ${duration(step * periods.length, 1).replace("1d", "24h")}`;
  const series = (name) => periods.map((period) => period[name] ?? 0);
  const total = (name) => sum(series(name), Number);
  const rising = (name) => series(name).map((_, index, all) => sum(all.slice(0, index + 1), Number));
  const line = (values, label, tone) => ({ chart: sparkline(values, `${label}, ${span}`), tone, span });
  const ever = (part, whole, format, words = "in all") =>
    whole > part && format(whole) !== format(part) ? `${format(whole)} ${words}` : "";
  const { total_tokens: tokens, estimated_cost_usd: cost } = state.usage_totals;
  const capacity = [state.running.length, h("small", ` / ${state.max_concurrent_agents}`)];
  const bars = (label, note, pick) => {
    const pairs = periods.map(pick);
    const chart = sparkbars(pairs, `${label}, ${span}`);
    return figure(label, count(sum(pairs, ([all]) => all)), note, { chart, tone: "good", span });
  };
  const failed = total("failed");
  const all = [
    figure(
      "Agents at work",
      capacity,
      `${waiting || "None"} waiting`,
      line(series("agents"), "Agents at work", "live"),
    ),
    total("landed")
      ? bars("Landed", `${failed ? plural(failed, "run") : "No run"} failed`, (period) => [period.landed, 0])
      : bars("Runs ended", `${failed || "None"} failed`, (period) => [period.ended, period.failed]),
    (tokens > 0 || total("total_tokens") > 0) &&
      figure(
        "Tokens",
        count(total("total_tokens")),
        ever(total("total_tokens"), tokens, count),
        line(series("total_tokens"), "Tokens", "cyan"),
      ),
    (cost != null || total("cost_usd") > 0) &&
      figure(
        "Cost",
        dollars(total("cost_usd")),
        leftOut(total("unpriced_runs")) || ever(total("cost_usd"), cost, dollars, "reported in all"),
        line(rising("cost_usd"), "Cost so far", "pink"),
      ),
    figure(
      "Agent time",
      duration(Math.round(total("agents") * step)),
      "",
      line(rising("agents"), "Agent time so far", "warn"),
    ),
  ];
  return h("div.figures", all.filter(Boolean).slice(0, 4));
}
