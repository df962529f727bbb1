// Why an issue does or does not run: each gate's verdict, and the last decisions.

import { h } from "../dom.js";
import { capital, clock, fullTime, sentence } from "../format.js";
import { icon } from "./icons.js";
import { failure, loading, panel, withCode } from "./widgets.js";

const withLocalTimes = (text) => text.replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, (at) => fullTime(at) || at);

export function whyPanel(resource, folds) {
  const why = resource.value;
  if (!why) return panel("Why", null, failure(resource) || loading());
  const passed = why.gates.filter((gate) => gate.passed).length;
  // A live run's detail may quote a command that waits for approval, whose backticks and dates must stay.
  const detail = why.reason === "running" ? why.detail : withCode(capital(withLocalTimes(why.detail)));
  const section = (name, note, body) => [
    h("button.fold", { key: name, ...folds.handle(name) }, icon("chevron"), name, h("span.note", note)),
    folds.isOpen(name) && body(),
  ];
  return panel(
    "Why",
    null,
    h("div.verdict", h("p", detail), why.fix && h("p.note", withCode(why.fix))),
    why.gates.length > 0 &&
      section("Gates", `${passed} of ${why.gates.length} open`, () => h("ul.gates", why.gates.map(gateLine))),
    why.decisions.length > 0 &&
      section("Decisions", why.decisions.length, () => h("ol.decisions", why.decisions.toReversed().map(decision))),
  );
}

const gateLine = ({ gate, setting, passed, detail, fix }) =>
  h(
    "li",
    { title: setting },
    h(
      "span.mark",
      { role: "img", "aria-label": passed ? "Open" : "Shut" },
      passed ? icon("check", "good") : icon("close", "bad"),
    ),
    h(
      "div",
      h("b", sentence(gate)),
      " ",
      h("span.note", withCode(withLocalTimes(detail))),
      !passed && [setting && h("p", h("code", setting)), fix && h("p", withCode(fix))],
    ),
  );

const decision = ({ at, event, message }) =>
  h("li", h("time.note", { title: fullTime(at) }, clock(at)), h("div", h("b", sentence(event)), h("p.note", message)));
