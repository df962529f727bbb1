// The headline figures, each with its recent history.

import { now } from "../app.js";
import { h } from "../dom.js";
import { count, dollars, duration, sum } from "../format.js";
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

/** Tokens and cost show only if some agent reports them. */
export function figures(state, periods, waiting) {
  const length = now() - Date.parse(periods[0].start);
  const span = `last ${duration(length + 1000, 1).replace("1d", "24h")}`;
  const series = (name) => periods.map((period) => period[name] ?? 0);
  const total = (name) => sum(series(name), Number);
  const rising = (name) => series(name).map((_, index, all) => sum(all.slice(0, index + 1), Number));
  const line = (values, label, tone) => ({ chart: sparkline(values, `${label}, ${span}`), tone, span });
  const ever = (part, whole, format) =>
    whole > part && format(whole) !== format(part) ? `${format(whole)} in all` : "";
  const { total_tokens: tokens, estimated_cost_usd: cost } = state.usage_totals;
  const capacity = [state.running.length, h("small", ` / ${state.max_concurrent_agents}`)];
  const bars = sparkbars(
    periods.map((period) => [period.ended, period.failed]),
    `Runs ended, ${span}`,
  );
  const all = [
    figure(
      "Agents at work",
      capacity,
      `${waiting || "None"} waiting`,
      line(series("agents"), "Agents at work", "live"),
    ),
    figure("Runs ended", count(total("ended")), `${total("failed") || "None"} failed`, {
      chart: bars,
      tone: "good",
      span,
    }),
    tokens > 0 &&
      figure(
        "Tokens",
        count(total("total_tokens")),
        ever(total("total_tokens"), tokens, count),
        line(series("total_tokens"), "Tokens", "cyan"),
      ),
    cost != null &&
      figure(
        "Cost",
        dollars(total("cost_usd")),
        ever(total("cost_usd"), cost, dollars),
        line(rising("cost_usd"), "Cost so far", "pink"),
      ),
    figure(
      "Agent time",
      duration((total("agents") * length) / periods.length),
      "",
      line(rising("agents"), "Agent time so far", "warn"),
    ),
  ];
  return h("div.figures", all.filter(Boolean).slice(0, 4));
}
