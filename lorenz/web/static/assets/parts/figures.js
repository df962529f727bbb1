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

export function figures(state, periods, waiting) {
  const span = `last ${duration(now() - Date.parse(periods[0].start) + 1000, 1).replace("1d", "24h")}`;
  const total = (name) => sum(periods, (period) => period[name]);
  const line = (name, label) => sparkline(periods.map((period) => period[name] ?? 0), `${label}, ${span}`);
  const pairs = periods.flatMap((one, index) => {
    const both = [one, periods[index + 1]];
    return index % 2 ? [] : [[sum(both, (each) => each.ended), sum(both, (each) => each.failed)]];
  });
  const { total_tokens: tokens, estimated_cost_usd: cost } = state.usage_totals;
  return h(
    "div.figures",
    figure("Agents at work", [state.running.length, h("small", ` / ${state.max_concurrent_agents}`)], waiting ? `${waiting} waiting` : "None waiting", { chart: line("agents", "Agents at work"), tone: "live", span }),
    figure("Runs ended", count(total("ended")), `${total("failed") || "None"} failed`, { chart: sparkbars(pairs, `Runs ended, ${span}`), tone: "good", span }),
    figure("Tokens", count(total("total_tokens")), tokens ? `${count(tokens)} in all` : "None reported", { chart: line("total_tokens", "Tokens"), tone: "cyan", span }),
    figure("Cost", cost == null ? "–" : dollars(total("cost_usd")), cost == null ? "None reported" : `${dollars(cost)} in all`, { chart: line("cost_usd", "Cost"), tone: "pink", span }),
  );
}
