// The small pieces that pages share.

import { app, changing, queryString } from "../app.js";
import { h } from "../dom.js";
import { ago, count, dollars, fullTime, sum, sumKnown } from "../format.js";
import { icon } from "./icons.js";

export const OUTCOMES = {
  running: { label: "Running", tone: "live", icon: "spinner" },
  success: { label: "Succeeded", tone: "good", icon: "done" },
  failed: { label: "Failed", tone: "bad", icon: "failed" },
  stalled: { label: "Stalled", tone: "bad", icon: "clock" },
  canceled: { label: "Canceled", tone: "quiet", icon: "stopped" },
};

export const issueAddress = (id, query = {}) => `#/trace/${encodeURIComponent(id)}${queryString(query)}`;
export const pill = (text, tone = "quiet") => h("span.pill", { class: tone }, text);
export const when = (at) => h("time", { datetime: at, title: fullTime(at) }, ago(at));

export function facts(...list) {
  const known = list.flat().filter(Boolean);
  return h("span.facts", ...known.map((fact) => h("span", fact)));
}

export const spent = (tokens, cost) => [tokens > 0 && `${count(tokens)} tokens`, cost != null && dollars(cost)];
export const spentBy = (runs) =>
  spent(
    sum(runs, (run) => run.usage_totals.total_tokens),
    sumKnown(runs, (run) => run.usage_totals.estimated_cost_usd),
  );
export const loading = () => h("div.loading", { role: "status", "aria-label": "Loading" }, icon("spinner"));

export function outcomeIcon(outcome) {
  const { label, tone, icon: name } = OUTCOMES[outcome];
  return h("span.mark", { role: "img", "aria-label": label, title: label }, icon(name, tone));
}

/** Only web addresses become links. */
export function outsideLink(address, attributes, ...children) {
  if (!/^https?:\/\//i.test(address ?? "")) return null;
  return h("a", { href: address, target: "_blank", rel: "noopener noreferrer", ...attributes }, children);
}

/** Our own messages mark commands with backticks. */
export const withCode = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));

export const button = (label, name, onclick, attributes) =>
  h("button.button", { type: "button", key: label, onclick, ...attributes }, name && icon(name), h("span", label));

export const banner = (tone, name, title, text, ...actions) =>
  h(
    "div.banner",
    { class: tone, key: title, role: tone === "bad" ? "alert" : "status" },
    icon(name),
    h("p", h("strong", title), " ", text),
    actions,
  );

export const failure = (resource) =>
  resource.error && app.link === "live" && banner("bad", "alert", "This could not be loaded.", resource.error.message);

export const empty = (name, title, ...body) => h("div.empty", h("span.emblem", icon(name)), h("h2", title), body);

export const panel = (title, extra, ...body) =>
  h("section.panel", { key: title, "aria-label": title }, h("header", h("h2", title), extra), body);

export function searchBox(label, value, onChange) {
  const oninput = changing((event) => onChange(event.target.value));
  const input = { type: "search", placeholder: label, "aria-label": label, "data-key": "/", oninput };
  return h(
    "label.search",
    icon("search"),
    h("input", { ...input, created: (node) => (node.value = value) }),
    h("kbd", "/"),
  );
}

/** `options` is a list of [value, text]. */
export function choice(label, options, value, onChange) {
  const onchange = changing((event) => onChange(event.target.value));
  const list = options.map(([each, text]) => h("option", { key: each, value: each, selected: each === value }, text));
  return h("span.choice", { key: label }, h("select", { "aria-label": label, onchange }, list), icon("chevron"));
}

export function segments(label, options, value, onChange) {
  const segment = ([each, ...text]) =>
    h("button", { key: each, "aria-pressed": each === value, onclick: changing(() => onChange(each)) }, text);
  return h("div.segments", { role: "group", "aria-label": label }, options.map(segment));
}

/** `columns` is a list of [heading, class]; a row is [key, ...cells]. */
export function table(columns, rows) {
  const cell = (content, index) => h("td", { class: columns[index][1] }, content);
  const headings = columns.map(([heading, kind]) => h("th", { class: kind, scope: "col" }, heading));
  const lines = rows.map(([key, ...cells]) => h("tr", { key }, cells.map(cell)));
  return h("table.table", h("thead", h("tr", headings)), h("tbody", lines));
}

/** Which sections are open. Each keeps the state in which it was first shown, until a person changes it. */
export class Folds {
  #open = new Map();

  isOpen(key, atFirst = false) {
    if (!this.#open.has(key)) this.#open.set(key, atFirst);
    return this.#open.get(key);
  }

  wasOpened(key) {
    return this.#open.get(key) === true;
  }

  /** The attributes of the button that opens and closes it. */
  handle(key) {
    const onclick = changing(() => this.#open.set(key, !this.isOpen(key)));
    return { type: "button", "aria-expanded": this.isOpen(key), "data-stop": true, onclick };
  }
}
