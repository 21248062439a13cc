// Builds elements, and brings the page up to date without disturbing its reader.

export const byId = (id) => document.getElementById(id);

// Strings become text nodes, never markup. That is what makes reasons and names safe to show.
export function el(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...toNodes(children));
  return element;
}

// Falsy children are left out, so that `condition && el(…)` works.
function toNodes(children) {
  return children.flat(Infinity).filter(Boolean).map((child) => (child instanceof Node ? child : new Text(child)));
}

// Makes parent hold these children, reusing the nodes that it has: replacing them
// would drop the focus and the selection. Nodes pair up by data-key, or else by tag and order.
export function patch(parent, ...children) {
  const spare = Map.groupBy(parent.childNodes, identity);
  const wanted = toNodes(children).map((fresh) => {
    const held = spare.get(identity(fresh))?.shift();
    return held ? update(held, fresh) : fresh;
  });
  for (const unused of [...spare.values()].flat()) unused.remove();
  arrange(parent, wanted);
}

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ''}`;

function update(held, fresh) {
  if (held.isEqualNode(fresh)) return held;
  if (held instanceof Text) {
    rewrite(held, fresh.data);
    return held;
  }
  for (const name of held.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) held.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (held.getAttribute(name) !== value) held.setAttribute(name, value);
  }
  patch(held, [...fresh.childNodes]);
  return held;
}

// Edits only the part that differs, and inserts before it deletes, so a selection stays on the text.
function rewrite(node, text) {
  const old = node.data;
  const shorter = Math.min(old.length, text.length);
  let head = 0;
  let tail = 0;
  while (head < shorter && old[head] === text[head]) head++;
  while (head + tail < shorter && old.at(-1 - tail) === text.at(-1 - tail)) tail++;
  node.insertData(head, text.slice(head, text.length - tail));
  node.deleteData(text.length - tail, old.length - head - tail);
}

// Moving a node drops its focus and selection, so the others move around the one in use.
function arrange(parent, wanted) {
  let cursor = parent.firstChild;
  for (const node of wanted) {
    if (node === cursor || (isAfter(node, cursor) && isInUse(node))) cursor = node.nextSibling;
    else parent.insertBefore(node, cursor);
  }
}

function isAfter(node, cursor) {
  return node.parentNode === cursor?.parentNode && Boolean(cursor.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING);
}

function isInUse(node) {
  const { anchorNode, focusNode } = getSelection();
  return [document.activeElement, anchorNode, focusNode].some((used) => node.contains(used));
}

// Runs a change to the page. If it removes the element in focus, the nearest control that is left takes over.
export function keepingFocus(change) {
  const ancestors = [];
  for (let node = document.activeElement; node && node !== document.body; node = node.parentElement) ancestors.push(node);
  change();
  if (ancestors.length === 0 || ancestors[0].isConnected || document.activeElement !== document.body) return;
  const controls = ancestors.filter((node) => node.isConnected).flatMap((node) => [...node.querySelectorAll('a, button')]);
  controls.find((control) => control.checkVisibility())?.focus({ preventScroll: true });
}
