/** Elements of the page, found with their types checked. */

/** @typedef {HTMLInputElement | HTMLSelectElement} Control */

/**
 * Return the first element that matches, which must be there.
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @param {ParentNode} within
 * @returns {T}
 */
export function one(selector, type, within = document) {
  const element = within.querySelector(selector);
  if (!(element instanceof type)) throw new TypeError(`The page has no ${selector}.`);
  return element;
}

/**
 * Return all the elements of HTML that match.
 * @param {string} selector
 * @param {ParentNode} within
 */
export function all(selector, within = document) {
  return [...within.querySelectorAll(selector)].filter((element) => element instanceof HTMLElement);
}

/**
 * Say whether something is a box, a tick, a slider or a list.
 * @param {unknown} element
 * @returns {element is Control}
 */
export function isControl(element) {
  return element instanceof HTMLInputElement || element instanceof HTMLSelectElement;
}

/**
 * Return the controls that have a name.
 * @param {string} name
 */
export function controlsNamed(name) {
  return [...document.getElementsByName(name)].filter(isControl);
}

/**
 * Open any folds that an element lies in.
 * @param {Element} element
 */
export function unfold(element) {
  for (let fold = element.closest("details"); fold; fold = fold.parentElement?.closest("details") ?? null) {
    fold.open = true;
  }
}
