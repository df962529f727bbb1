// The icons, by name.

import { h } from "../dom.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 1 0 0-12.5";
const PATHS = {
  alert: "M8 2.2 14.3 13.3H1.7zM8 6.6v3M8 11.5v.01",
  back: "M13 8H3.5M7.5 4l-4 4 4 4",
  check: "M3.2 8.6l3.1 3.1 6.5-7",
  chevron: "M6 4l4 4-4 4",
  clock: `${RING}M8 4.8V8l2.2 1.4`,
  close: "M4 4l8 8M12 4l-8 8",
  diff: "M8 2v7M4.5 5.5h7M4.5 13h7",
  done: `${RING}M5.4 8.2l1.8 1.8 3.4-3.7`,
  down: "M8 3v9.5M4 8.5l4 4 4-4",
  edit: "M10.8 2.6l2.6 2.6-7.6 7.6-3.3.7.7-3.3zM9.3 4.1l2.6 2.6",
  execute: "M3 4.5 6.5 8 3 11.5M8.5 12H13",
  external: "M9.5 2.5h4v4M13.3 2.7 7.5 8.5M11.5 9.5v4h-9v-9h4",
  failed: `${RING}M5.9 5.9l4.2 4.2M10.1 5.9l-4.2 4.2`,
  fetch: `${RING}M2 8h12M8 1.8c-3.2 3.6-3.2 8.8 0 12.4 3.2-3.6 3.2-8.8 0-12.4`,
  hook: "M9 1.8 3.5 9H8l-1 5.2L12.5 7H8z",
  inbox: "M2 9l2-6h8l2 6v4H2zM2 9h3.5l1 1.7h3l1-1.7H14",
  info: `${RING}M8 7.4v3.4M8 5.2v.01`,
  keys: "M1.8 4h12.4v8H1.8zM4.5 6.7h.01M6.8 6.7h.01M9.2 6.7h.01M11.5 6.7h.01M5.3 9.5h5.4",
  lock: "M3.5 7.2h9v6.5h-9zM5.5 7.2V5a2.5 2.5 0 0 1 5 0v2.2",
  merge:
    "M4.5 5.2v5.6M4.5 5.2c.5 2.5 2.5 3.3 5.3 3.3M4.5 2a1.6 1.6 0 1 0 0 3.2 1.6 1.6 0 1 0 0-3.2M4.5 10.8a1.6 1.6 0 1 0 0 3.2 1.6 1.6 0 1 0 0-3.2M11.5 6.9a1.6 1.6 0 1 0 0 3.2 1.6 1.6 0 1 0 0-3.2",
  move: "M3 8h9.5M8.5 4l4 4-4 4",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  plan: "M2.3 4.3l1.2 1.2 2-2.3M2.3 10.8 3.5 12l2-2.3M8 4.5h5.7M8 11h5.7",
  play: "M5 3.2v9.6L12.6 8z",
  plus: "M8 3v10M3 8h10",
  prompt: "M2.3 3h11.4v8H7l-2.7 2.4V11h-2z",
  question: `${RING}M6.2 6.3a1.8 1.8 0 1 1 2.7 1.6c-.6.3-.9.7-.9 1.3M8 11.2v.01`,
  read: "M3.5 2h5.7l3.3 3.3V14h-9zM9 2v3.5h3.5M5.8 8.5h4.4M5.8 11h4.4",
  retry: "M13.3 8a5.3 5.3 0 1 1-1.7-3.9L13.3 5.7M13.3 2.5v3.2h-3.2",
  return: "M5.5 3.5l-3 3 3 3M2.7 6.5H10a3.2 3.2 0 0 1 0 6.4H7.5",
  ring: RING,
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 1 0 0-9M10.4 10.4l3.2 3.2",
  send: "M8 13V3.5M4 7.5l4-4 4 4",
  shield: "M8 1.8l5 1.8v4c0 3-2 5.3-5 6.6-3-1.3-5-3.6-5-6.6v-4z",
  spinner: "M8 1.75A6.25 6.25 0 1 1 1.75 8",
  stack: "M8 2.2l6 3-6 3-6-3zM2 8.2l6 3 6-3M2 11l6 3 6-3",
  stop: "M4 4h8v8H4z",
  stopped: `${RING}M5.5 8h5`,
  theme: `${RING}M8 2v12M8 5l2.7-2.5M8 8.5l5-4.4M8 12l6-5.2`,
  think: "M6 11.5c0-2-2.2-2.5-2.2-5.3a4.2 4.2 0 0 1 8.4 0c0 2.8-2.2 3.3-2.2 5.3zM6.5 14h3",
  tool: "M8 1.8l5.4 3.1v6.2L8 14.2l-5.4-3.1V4.9zM2.8 5 8 8l5.2-3M8 8v6",
  unfold: "M5 5.5l3-3 3 3M5 10.5l3 3 3-3",
};

export const icon = (name, tone) =>
  h(
    "svg.icon",
    {
      class: [name === "spinner" && "spinning", tone].filter(Boolean).join(" "),
      viewBox: "0 0 16 16",
      "aria-hidden": true,
    },
    h("path", { d: Object.hasOwn(PATHS, name) ? PATHS[name] : PATHS.tool }),
  );
