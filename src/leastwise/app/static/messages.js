/** The notice at the foot of the page, and what is said to a screen reader. */

import { one } from "./dom.js";

const REST_MS = 700; // A result is said only once the input has rested so long.
const BRIEF_MS = 3000;

const notice = one("#notice", HTMLElement);
const retry = one("#retry", HTMLElement);
const status = one("#status", HTMLElement);
const alert = one("#alert", HTMLElement);

let statusTimer = 0;
let noticeTimer = 0;

/**
 * Say a result, unless another follows it at once.
 * @param {string} sentence
 */
export function sayOnceRested(sentence) {
  clearTimeout(statusTimer);
  statusTimer = setTimeout(() => (status.textContent = sentence), REST_MS);
}

/**
 * Say something now.
 * @param {string} sentence
 */
export function sayAtOnce(sentence) {
  clearTimeout(statusTimer);
  alert.textContent = sentence;
}

/**
 * Show and say a message that belongs to no control.
 * @param {string} sentence
 * @param {(() => void) | null} tryAgain
 */
export function showNotice(sentence, tryAgain = null) {
  clearTimeout(noticeTimer);
  one("p", HTMLElement, notice).textContent = sentence;
  retry.hidden = !tryAgain;
  retry.onclick = tryAgain;
  notice.classList.remove("brief");
  notice.hidden = false;
  sayAtOnce(sentence);
}

/**
 * Tell the user for a moment that something is done.
 * @param {string} sentence
 */
export function confirmBriefly(sentence) {
  showNotice(sentence);
  notice.classList.add("brief");
  noticeTimer = setTimeout(hideNotice, BRIEF_MS);
}

/** Take any notice away. */
export function hideNotice() {
  if (notice.hidden) return;
  notice.hidden = true;
  alert.textContent = "";
}

one("#dismiss", HTMLElement).addEventListener("click", hideNotice);
