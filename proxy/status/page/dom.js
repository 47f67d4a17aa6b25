// Builds elements and brings the page up to date with them. Strings only ever become text nodes or the values
// of attributes, so no text from a client or an upstream can be markup.
const SVG_TAGS = new Set(["svg", "path", "rect", "title"]);
const byId = id => document.getElementById(id);

// The name may carry classes, as in "p.dim". A child that is false or absent is left out.
function h(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  node.append(...children.flat().filter(child => child || child === 0));
  return node;
}

// The page's security policy allows a style only through the CSSOM.
function set(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") node.style.cssText = value;
    else if (value !== false) node.setAttribute(name, value);
  }
  return node;
}

function patchNode(node, wanted) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== wanted.data) node.data = wanted.data;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const {name, value} of wanted.attributes) {
    if (node.getAttribute(name) !== value) set(node, {[name]: value});
  }
  patchChildren(node, [...wanted.childNodes]);
}

// Keeps each node that has a counterpart, by its data-key or else by its tag and order.
function patchChildren(parent, wanted) {
  const keyOf = node => `${node.nodeName} ${node.dataset?.key ?? ""}`;
  const spare = new Map();
  for (const node of parent.childNodes) spare.set(keyOf(node), [...spare.get(keyOf(node)) ?? [], node]);
  const nodes = wanted.map(fresh => {
    const kept = spare.get(keyOf(fresh))?.shift();
    if (kept) patchNode(kept, fresh);
    return kept ?? fresh;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  nodes.forEach((node, i) => {
    if (parent.childNodes[i] !== node) parent.insertBefore(node, parent.childNodes[i] ?? null);
  });
}

function holdsSelection(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}

// A part stands still while text in it is selected, so that it can be copied.
function draw(id, ...children) {
  const part = byId(id), focused = document.activeElement;
  if (holdsSelection(part)) return;
  patchChildren(part, [...h("div", ...children).childNodes]);
  // A node loses the focus when it is moved.
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({preventScroll: true});
}

function action(text, name, value = "") {
  return set(h("button", text), {"data-action": name, "data-value": value});
}

function badge(text, tone) {
  return h(`span.badge.${tone}`, text);
}
