// Views return descriptions of elements, and `patch` changes only what differs. So focus, selection and scroll
// survive an update. Text only ever becomes text nodes: nothing here parses markup.

const SVG = "http://www.w3.org/2000/svg";
const NOT_ATTRIBUTES = new Set(["key", "created"]);
const shown = new WeakMap(); // Element -> its description.

/** h("a.button.small", {href}, ...children). The attributes may be left out; false and null children are. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const isAttributes = children[0]?.constructor === Object;
  const attributes = isAttributes ? { ...children.shift() } : {};
  attributes.class = [...classes, attributes.class].filter(Boolean).join(" ") || null;
  return new Description(tag, attributes, flatten(children));
}

class Description {
  constructor(tag, attributes, children) {
    Object.assign(this, { tag, attributes, children });
  }
}

/** Keeps a description while its causes stay the same, and `patch` then skips it. */
export class Memo {
  #causes = null;
  #description;

  of(causes, draw) {
    if (!this.#causes || causes.some((cause, index) => cause !== this.#causes[index])) this.#description = draw();
    this.#causes = causes;
    return this.#description;
  }
}

const flatten = (children) => children.flat(Infinity).filter((child) => child || child === 0);

export function patch(parent, ...descriptions) {
  const wanted = flatten(descriptions);
  const spare = new Map();
  for (const node of parent.childNodes) {
    const key = keyOf(shown.get(node));
    spare.has(key) ? spare.get(key).push(node) : spare.set(key, [node]);
  }
  const nodes = wanted.map((each) => spare.get(keyOf(each))?.shift() ?? create(each, parent));
  for (const unused of spare.values()) unused.forEach((node) => node.remove());
  let next = parent.firstChild;
  nodes.forEach((node, index) => {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
    update(node, wanted[index]);
  });
}

function keyOf(description) {
  if (!(description instanceof Description)) return "";
  return `${description.tag} ${description.attributes.key ?? description.attributes.class?.split(" ")[0]}`;
}

function create(description, parent) {
  if (!(description instanceof Description)) return document.createTextNode("");
  const isSvg = description.tag === "svg" || parent.namespaceURI === SVG;
  return isSvg ? document.createElementNS(SVG, description.tag) : document.createElement(description.tag);
}

function update(node, description) {
  if (!(description instanceof Description)) {
    if (node.data !== String(description)) node.data = description;
    return;
  }
  const before = shown.get(node);
  if (before === description) return;
  shown.set(node, description);
  for (const name of Object.keys({ ...before?.attributes, ...description.attributes })) {
    const value = description.attributes[name];
    if (value !== before?.attributes[name] && !NOT_ATTRIBUTES.has(name)) set(node, name, value);
  }
  patch(node, description.children);
  if (!before) description.attributes.created?.(node);
}

function set(node, name, value) {
  if (name.startsWith("on")) node[name] = value ?? null;
  else if (name.startsWith("--")) node.style.setProperty(name, value);
  else if (name.startsWith("aria-") && value != null) node.setAttribute(name, value);
  else if (value === false || value == null) node.removeAttribute(name);
  else node.setAttribute(name, value === true ? "" : value);
}
