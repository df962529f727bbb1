// Work that waits for review: each slot's branch, the size of its change, and whether it was checked.

import { h } from "../dom.js";
import { plural } from "../format.js";
import { tally } from "./diff.js";
import { pill } from "./widgets.js";

export function keptWork({ slots }) {
  const line = ({ slot, branch, change, verified }) =>
    h(
      "p.work",
      { key: slot },
      slots.length > 1 && h("b", `Slot ${slot}`),
      branch && h("code", branch),
      change && [h("span.note", plural(change.files, "file")), tally([change])],
      verified ? pill("Verified", "good") : pill("Not verified"),
    );
  return h("div.kept", slots.map(line));
}
