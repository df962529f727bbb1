// From a file's lines to the rows that are shown. Pure.

const CONTEXT = 3;
const SHORTEST_GAP = 4; // To hide fewer lines saves no room.

export const textOf = (line) => line.text.map((piece) => (typeof piece === "string" ? piece : piece[1])).join("");

/**
 * Blocks of {same: lines}, {removed: lines, added: lines}, {gap: lines} or {hunk: line}.
 * `isKept(line)` is true of an unchanged line that must not go into a gap.
 */
export function blocksOf(lines, isKept) {
  const runs = [];
  for (const line of lines) {
    const kind = line.kind === "removed" || line.kind === "added" ? "changed" : line.kind;
    if (runs.at(-1)?.kind === kind && kind !== "hunk") runs.at(-1).lines.push(line);
    else runs.push({ kind, lines: [line] });
  }
  return runs.flatMap(({ kind, lines }, index) => {
    if (kind === "hunk") return index || lines[0].old > 1 || lines[0].new > 1 ? [{ hunk: lines[0] }] : [];
    if (kind === "changed") return [{ removed: [], added: [], ...Object.groupBy(lines, (line) => line.kind) }];
    const [head, tail] = [runs[index - 1], runs[index + 1]].map((run) => (run?.kind === "changed" ? CONTEXT : 0));
    const hidden = lines.slice(head, Math.max(lines.length - tail, 0));
    if (hidden.length < SHORTEST_GAP || hidden.some(isKept)) return [{ same: lines }];
    return [{ same: lines.slice(0, head) }, { gap: hidden }, { same: lines.slice(lines.length - tail) }];
  });
}

/** Line -> the [start, end] in which it differs from the line that it replaces, where the two are much alike. */
export function changedParts({ removed, added }) {
  const parts = new Map();
  if (removed.length !== added.length) return parts;
  removed.forEach((line, index) => {
    const [one, other] = [words(line), words(added[index])];
    const most = Math.min(one.length, other.length);
    let [start, end] = [0, 0];
    while (start < most && one[start] === other[start]) start++;
    while (start + end < most && one.at(-1 - end) === other.at(-1 - end)) end++;
    const [before, after] = [one.slice(0, start).join(""), one.slice(one.length - end).join("")];
    if (!(before + after).trim()) return;
    for (const each of [line, added[index]]) parts.set(each, [before.length, textOf(each).length - after.length]);
  });
  return parts;
}

const words = (line) => textOf(line).match(/[\p{L}\p{N}_]+|[^]/gu) ?? [];

/** The line's pieces as {name, text, isChanged}, cut where its changed part starts and ends. */
export function piecesOf(line, [start, end] = [0, 0]) {
  let position = 0;
  return line.text.flatMap((piece) => {
    const [name, text] = typeof piece === "string" ? [null, piece] : piece;
    const [first, last] = [Math.max(start - position, 0), Math.max(end - position, 0)];
    position += text.length;
    const parts = [text.slice(0, first), text.slice(first, last), text.slice(last)];
    return parts.map((part, index) => ({ name, text: part, isChanged: index === 1 })).filter((part) => part.text);
  });
}

/** Whether the changed lines differ in how they end, which is otherwise not worth a mark on each. */
export function hasMixedEndings(lines) {
  const changed = lines.filter((line) => (line.kind === "added" || line.kind === "removed") && !line.lacks_newline);
  return new Set(changed.map((line) => textOf(line).endsWith("\r"))).size > 1;
}
