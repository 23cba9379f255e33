/** The copying of code, and of a table that a word processor takes whole. */

import { all, one } from "./dom.js";
import { confirmBriefly, showNotice } from "./messages.js";

const RULE = "1px solid black";

/**
 * Return a table as HTML with its rules on the cells, since word processors pass over most of a style sheet.
 * @param {HTMLTableElement} shown
 */
function forWord(shown) {
  const table = document.importNode(shown, true);
  table.style.borderCollapse = "collapse";
  for (const cell of all("th, td", table)) {
    const isLabel = cell.matches("[scope=row], tfoot td");
    Object.assign(cell.style, { padding: "1pt 6pt", fontWeight: "normal", textAlign: isLabel ? "left" : "center" });
  }
  for (const cell of all("tr:first-child > *", table)) cell.style.borderTop = RULE;
  return table.outerHTML;
}

/**
 * Put some text on the clipboard in several forms, and say whether that worked.
 * The newer `navigator.clipboard` would parse the HTML under the page's policy, which forbids styles on elements.
 * @param {Record<string, string>} forms - by media type
 */
function write(forms) {
  const fill = (/** @type {ClipboardEvent} */ event) => {
    event.preventDefault();
    for (const [type, text] of Object.entries(forms)) event.clipboardData?.setData(type, text);
  };
  document.addEventListener("copy", fill);
  const isCopied = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  return isCopied;
}

/**
 * Return what a button stands beside, by media type.
 * @param {HTMLElement} button
 * @returns {Record<string, string>}
 */
function formsBeside(button) {
  const part = button.closest(".part") ?? document;
  if (button.dataset.copy === "code") {
    return { "text/plain": one(".calls pre:not([hidden])", HTMLElement, part).textContent ?? "" };
  }
  const table = one("table", HTMLTableElement, part);
  return { "text/html": forWord(table), "text/plain": table.innerText };
}

/**
 * Copy what a button stands beside.
 * @param {HTMLElement} button
 */
export function copy(button) {
  if (write(formsBeside(button))) confirmBriefly("Copied.");
  else showNotice("The browser would not let the page copy. Select the text, and copy it yourself.");
}
