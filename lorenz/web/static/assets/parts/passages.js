// Takes long texts out of a tool call's JSON, where they would be hard to read. Pure.
// The commands do the same in cli/passages.py, and a test holds the two to the same results.

const PASSAGE_CHARACTERS = 60;
const PASSAGE_DEPTH = 4;

const isObject = (value) => Boolean(value) && typeof value === "object" && !Array.isArray(value);
const isPassage = (value) => typeof value === "string" && (value.includes("\n") || value.length > PASSAGE_CHARACTERS);

/** An object's long or multi-line strings as [name, text], and the rest of it. */
export function splitPassages(value, depth = PASSAGE_DEPTH) {
  if (!isObject(value) || !depth) return [[], value];
  const [passages, rest] = [[], []];
  for (const [name, each] of Object.entries(value)) {
    if (isPassage(each)) {
      passages.push([name, each]);
      continue;
    }
    const [inner, left] = splitPassages(each, depth - 1);
    passages.push(...inner.map(([innerName, text]) => [`${name}.${innerName}`, text]));
    if (left !== undefined) rest.push([name, left]);
  }
  return [passages, rest.length || !passages.length ? Object.fromEntries(rest) : undefined];
}
