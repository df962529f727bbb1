// The lanes of the Overview, and what their rows have in common.

import { h } from "../dom.js";
import { leftOut } from "../format.js";
import { icon } from "./icons.js";
import { facts, issueAddress, spent, withCode } from "./widgets.js";

export const lane = (name, tone, count, body, ...tools) =>
  h(
    "section.lane",
    { key: name, "aria-label": name },
    h("header", h("i.dot", { class: tone }), h("h2", name), h("span.count", count), tools),
    body,
  );

export const title = (issue) =>
  h(
    "a.title",
    { href: issueAddress(issue.id), "data-stop": true, title: issue.title },
    issue.title || issue.identifier,
  );

export function row(issue, mark, detail, side, ...rest) {
  const { total_tokens: tokens, cost_usd: cost, unpriced_runs: unpriced } = issue.record ?? issue;
  const [inTokens, inDollars] = spent(tokens, cost);
  const least = inDollars && unpriced > 0 && h("span", { title: leftOut(unpriced) }, `≥ ${inDollars}`);
  return h(
    "article.row",
    { key: issue.id },
    mark,
    h("div.what", h("h3", h("span.identifier", issue.identifier), title(issue)), detail && h("p.note.detail", detail)),
    h("div.side", side, facts(inTokens, least || inDollars)),
    rest,
  );
}

export const mark = (name, tone) => h("span.mark", icon(name, tone));

/** A row may have room for only its start. */
export const hover = (text) => h("span", { title: text }, withCode(text));
