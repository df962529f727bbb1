// Elements from the tree into which the server parses Markdown.

import { h } from "../dom.js";
import { outsideLink } from "./widgets.js";

const TAGS = new Set(
  "p br hr em strong s code pre blockquote ul ol li table thead tbody tr th td h1 h2 h3 h4 h5 h6".split(" "),
);

export const INLINE_TAGS = ["a", "span", "em", "strong", "s", "code"];

export const markdown = (nodes) => h("div.markdown", nodes.map(element));

/** The first words of a text, past its headings, for a row that has room for two lines. */
export function gist(nodes) {
  const inline = (node) => {
    if (typeof node === "string" || INLINE_TAGS.includes(node[0])) return element(node);
    return [node[0] === "li" && "· ", node.slice(2).map(inline), " "];
  };
  const prose = nodes.filter((node) => !/^(h[1-6]|pre|table)$/.test(node[0]));
  return h("p.gist-of-work", (prose.length ? prose : nodes).map(inline));
}

function element(node) {
  if (typeof node === "string") return node;
  const [tag, { href, start, title }, ...rest] = node;
  const children = rest.map(element);
  if (tag === "a") return outsideLink(href, { title: href }, children) ?? children;
  if (/^h[1-6]$/.test(tag)) return h("h4", { class: `level-${tag[1]}` }, children); // Below the page's own headings.
  return h(TAGS.has(tag) ? tag : "span", { start, title }, children);
}
