/** The change of an element to match new HTML. Its nodes stay where they can, so the focus, the caret and a drag do too. */

/**
 * Return what tells a node from its siblings. Two nodes are the same one if their keys are equal.
 * @param {Node} node
 */
function keyOf(node) {
  if (!(node instanceof Element)) return node.nodeName;
  return `${node.nodeName} ${node.getAttribute("data-key") ?? node.id}`;
}

/**
 * @param {Element} element
 * @param {Element} model
 */
function copyAttributes(element, model) {
  // Whether a fold is open is the user's choice.
  const isOurs = (/** @type {string} */ name) => name !== "open";
  for (const name of element.getAttributeNames().filter(isOurs)) {
    if (!model.hasAttribute(name)) element.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (isOurs(name) && element.getAttribute(name) !== value) element.setAttribute(name, value);
  }
}

/**
 * Return the first node with this key, from one sibling on.
 * @param {ChildNode | null} node
 * @param {string} key
 */
function findFrom(node, key) {
  while (node && keyOf(node) !== key) node = node.nextSibling;
  return node;
}

/**
 * Remove the siblings from one node up to another, or to the end.
 * @param {ChildNode | null} node
 * @param {ChildNode | null} end
 */
function removeUpTo(node, end) {
  while (node && node !== end) {
    const next = node.nextSibling;
    node.remove();
    node = next;
  }
}

/**
 * @param {Element} parent
 * @param {ParentNode} model
 */
function morphChildren(parent, model) {
  // Text is matched only in place. A search for it would pass over elements that are still wanted.
  let next = parent.firstChild;
  for (const wanted of [...model.childNodes]) {
    const match = wanted instanceof Element ? findFrom(next, keyOf(wanted)) : next instanceof Text ? next : null;
    if (!match) {
      parent.insertBefore(wanted, next);
      continue;
    }
    removeUpTo(next, match);
    if (match instanceof Element && wanted instanceof Element) {
      copyAttributes(match, wanted);
      morphChildren(match, wanted);
    } else if (match.nodeValue !== wanted.nodeValue) {
      match.nodeValue = wanted.nodeValue;
    }
    next = match.nextSibling;
  }
  removeUpTo(next, null);
}

/**
 * Make an element's contents those of some HTML from our own server.
 * @param {Element} element
 * @param {string} html
 */
export function morph(element, html) {
  const template = document.createElement("template");
  template.innerHTML = html.trim();
  morphChildren(element, template.content);
}
