// Elements from the tree into which the server parses Markdown.

import { h } from "../dom.js";
import { outsideLink } from "./widgets.js";

const TAGS = new Set(
  "p br hr em strong s code pre blockquote ul ol li table thead tbody tr th td h1 h2 h3 h4 h5 h6".split(" "),
);

export const markdown = (nodes) => h("div.markdown", nodes.map(element));

function element(node) {
  if (typeof node === "string") return node;
  const [tag, { href, start, title }, ...rest] = node;
  const children = rest.map(element);
  if (tag === "a") return outsideLink(href, { title: href }, children) ?? children;
  if (/^h[1-6]$/.test(tag)) return h("h4", { class: `level-${tag[1]}` }, children); // Below the page's own headings.
  return h(TAGS.has(tag) ? tag : "span", { start, title }, children);
}
