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
 * Copy what a button stands beside.
 * @param {HTMLElement} button
 */
export async function copy(button) {
  const part = button.closest(".part") ?? document;
  /** @type {Record<string, Blob>} */
  const forms = {};
  const add = (/** @type {string} */ type, /** @type {string} */ text) => (forms[type] = new Blob([text], { type }));
  if (button.dataset.copy === "table") {
    const table = one("table", HTMLTableElement, part);
    add("text/html", forWord(table));
    add("text/plain", table.innerText);
  } else {
    add("text/plain", one(".calls pre:not([hidden])", HTMLElement, part).textContent ?? "");
  }
  try {
    await navigator.clipboard.write([new ClipboardItem(forms)]);
    confirmBriefly("Copied.");
  } catch {
    showNotice("The browser would not let the page copy. Select the text, and copy it yourself.");
  }
}
