// Figures and times, in words.

import { now } from "./app.js";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const currency = new Intl.NumberFormat("en", { style: "currency", currency: "USD" });
const timeOfDay = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const dayAndTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["m", 60],
  ["s", 1],
];

export const count = (number) => compact.format(Math.round(number));
export const plural = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const dollars = (amount) =>
  amount == null ? "–" : amount > 0 && amount < 0.005 ? "<$0.01" : currency.format(amount);
/** What a total of dollars lacks: the runs that reported tokens and no cost. */
export const leftOut = (runs) => (runs ? `Leaves out ${plural(runs, "run")} with no price` : "");
export const megabytes = (bytes) => (bytes == null ? "–" : `${(bytes / 2 ** 20).toFixed(1)} MB`);
export const sentence = (text) => text.replaceAll("_", " ").replace(/^./, (letter) => letter.toUpperCase());
/** It leaves a name, such as `run-1` or `hooks.verify`, as it is. */
export const capital = (text) => text.replace(/^[a-z]+\b(?![-.\w])/, sentence);
export const sum = (list, pick) => list.reduce((total, each) => total + (pick(each) ?? 0), 0);
/** Null if no entry has the figure: a cost that is unknown is not zero. */
export const sumKnown = (list, pick) => (list.some((each) => pick(each) != null) ? sum(list, pick) : null);

export function duration(ms, parts = 2) {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const first = UNITS.findIndex(([, size]) => seconds >= size);
  if (first < 0) return "0s";
  const amount = (size, index) => Math.floor((index ? seconds % UNITS[first][1] : seconds) / size);
  return UNITS.slice(first, first + parts)
    .map(([name, size], index) => amount(size, index) + name)
    .join(" ");
}

export const elapsed = (from) => duration(now() - Date.parse(from));
export const ago = (at) => (now() - Date.parse(at) < 5000 ? "just now" : `${duration(now() - Date.parse(at), 1)} ago`);
export const due = (at) => (Date.parse(at) - now() < 1000 ? "now" : `in ${duration(Date.parse(at) - now())}`);
export const clock = (at) => (Date.parse(at) ? timeOfDay.format(Date.parse(at)) : "");
export const fullTime = (at) => (Date.parse(at) ? dayAndTime.format(Date.parse(at)) : "");

/** Without terminal colours. */
export const plain = (text) => text.replace(/\x1b\[[0-9;?]*[A-Za-z]/g, "");

/** With a name in place of each character that hides or reorders text, for what a person is asked to approve. */
export const explicit = (text) =>
  text.replace(/(?![\n\t])[\p{Cc}\p{Cf}]/gu, (hidden) => `\\u{${hidden.codePointAt(0).toString(16)}}`);
