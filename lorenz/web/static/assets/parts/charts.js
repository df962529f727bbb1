// Charts, drawn as SVG.

import { changing } from "../app.js";
import { h } from "../dom.js";

const WIDTH = 240;
const HEIGHT = 44;

export function sparkline(values, label) {
  const top = Math.max(...values) || 1;
  const isIdle = !values.some(Boolean);
  const step = WIDTH / (values.length - 1);
  const heights = values.map((value) => (HEIGHT - 2 - (value / top) * (HEIGHT - 6)).toFixed(1));
  // Level at each point, so that the curve never overshoots a value.
  const curve = (y, index) =>
    `C${(index + 0.5) * step},${heights[index]} ${(index + 0.5) * step},${y} ${(index + 1) * step},${y}`;
  const line = `M0,${heights[0]}${heights.slice(1).map(curve).join("")}`;
  return frame(
    label,
    !isIdle && h("path.area", { d: `${line}V${HEIGHT}H0z` }),
    h("path.line", { d: line, class: isIdle && "idle" }),
  );
}

/** Each of `pairs` is [all, those of them that failed]. */
export function sparkbars(pairs, label) {
  const top = Math.max(...pairs.map(([all]) => all)) || 1;
  const step = WIDTH / pairs.length;
  const bar = (kind, index, value) => {
    const height = Math.max(1.5, (value / top) * (HEIGHT - 4));
    return h("rect", { class: kind, x: index * step + 1, y: HEIGHT - height, width: step - 2, height, rx: 1 });
  };
  return frame(
    label,
    pairs.map(([all, failed], index) =>
      h("g", bar(all ? "bar" : "none", index, all), failed > 0 && bar("failed", index, failed)),
    ),
  );
}

const frame = (label, ...shapes) =>
  h(
    "svg.spark",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": label },
    shapes,
  );

/**
 * Each of `columns` is {key, label, value, detail}. `unit` is the smallest step that `format` can show.
 * One column is read out below the chart: the one whose key is `chosen`, or the last. Pointer and keys choose another.
 */
export function columnChart(columns, { format, unit, chosen, onChoose }) {
  const top = roundUp(Math.max(2 * unit, ...columns.map((column) => column.value))); // Half of it is on the scale too.
  const every = Math.ceil(columns.length / 5);
  const last = columns.length - 1;
  const found = columns.findIndex((column) => column.key === chosen);
  const here = found < 0 ? last : found;
  const choose = (index) => onChoose(columns[Math.max(0, Math.min(last, index))].key);
  const onPointer = changing(({ currentTarget, clientX }) => {
    const { left, width } = currentTarget.getBoundingClientRect();
    choose(Math.floor(((clientX - left) / width) * columns.length));
  });
  const onkeydown = changing((event) => {
    const moves = {
      ArrowLeft: here - 1,
      ArrowDown: here - 1,
      ArrowRight: here + 1,
      ArrowUp: here + 1,
      Home: 0,
      End: last,
    };
    if (!(event.key in moves) || event.altKey || event.metaKey) return;
    event.preventDefault();
    choose(moves[event.key]);
  });
  const column = ({ key, label, value }, index) =>
    h(
      "div.column",
      { key, class: index === here && "chosen" },
      h("i", { "--share": value / top }),
      (last - index) % every === 0 && h("span", label),
    );
  const { label, detail } = columns[here];
  const slider = {
    role: "slider",
    tabindex: 0,
    "aria-label": "Day",
    "aria-valuemin": 0,
    "aria-valuemax": last,
    "aria-valuenow": here,
    "aria-valuetext": `${label}: ${detail}`,
  };
  return [
    h(
      "div.chart",
      h(
        "div.scale",
        { "aria-hidden": true },
        [top, top / 2, 0].map((value) => h("span", format(value))),
      ),
      h(
        "div.columns",
        { ...slider, onkeydown, onpointerdown: onPointer, onpointermove: onPointer },
        columns.map(column),
      ),
    ),
    h("p.readout", h("b", label), " ", detail),
  ];
}

function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value || 1));
  return [1, 2, 4, 6, 8, 10].map((factor) => factor * power).find((top) => top >= value);
}

export const meter = (share) =>
  h("span.meter", { "aria-hidden": true }, h("i", { "--share": Math.min(1, share || 0) }));
