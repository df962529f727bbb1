// What `lorenz trace FILE` shows.

import { h } from "../dom.js";
import { timeline } from "../parts/timeline.js";

export function filePage({ path, identifier }) {
  const trace = timeline("file");
  const view = () => [
    h("div.heading", h("div", h("h1", identifier), h("p.note", path))),
    h("section.panel.stage", trace.view()),
  ];
  return { ...trace, name: "issue", title: () => identifier, view };
}
