/**
 * The parts of the page, kept in step with the state.
 *
 * A part is *stale* when a section that it uses has changed since it was drawn. It is *old* when the drawing was
 * refused or stopped, and it still shows what was there before. One request runs at a time, for the stale parts of the
 * earliest stage, so a fast sweep of a slider skips values and always ends on its last.
 */

import { all, controlsNamed, one, unfold } from "./dom.js";
import { hideNotice, sayOnceRested, showNotice } from "./messages.js";
import { morph } from "./morph.js";
import { Job } from "./progress.js";
import { reflect } from "./reflect.js";
import { showRefusals } from "./refusals.js";
import { messageOf } from "./server.js";
import { onChange, signatureOf } from "./state.js";

/** @import { Refusal } from "./server.js" */

const LONG_MS = 250; // A request that is no longer wanted is stopped once it has run so long.
const PAUSE_MS = 900; // Until the typing pauses so long, a half-typed text is no error.
const BETWEEN_KEYS_MS = 200; // The slow stages wait so long for another key.
const FIRST_SLOW_STAGE = 2;
const OLD = "This result is old: it belongs to earlier settings.";

class Part {
  signature = ""; // of the state that it was last asked for with
  isOld = false;
  /** @type {Refusal | null} */
  refusal = null;

  /** @param {HTMLElement} element */
  constructor(element) {
    this.element = element;
    this.uses = (element.dataset.uses ?? "").split(" ");
    this.stage = Number(element.dataset.stage);
  }

  get isStale() {
    return this.signature !== signatureOf(this.uses);
  }

  get isShown() {
    return !this.element.closest("[hidden], details:not([open])");
  }

  /**
   * Take the server's answer. With no HTML, the last stays as old.
   * @param {string} signature
   * @param {{ html?: string, refusal?: Refusal }} answer
   */
  settle(signature, { html, refusal }) {
    this.signature = signature;
    this.refusal = refusal ?? null;
    this.isOld = html === undefined;
    if (html === undefined) return;
    const saying = () => this.element.querySelector("[data-says]")?.getAttribute("data-says");
    const before = saying();
    morph(this.element, html);
    const after = saying();
    if (after && after !== before) sayings.push(after);
    this.element.dispatchEvent(new Event("drawn", { bubbles: true }));
  }

  /**
   * Show whether it is waiting or old. Its buttons then do nothing.
   * @param {boolean} isBusy
   */
  mark(isBusy) {
    const { element } = this;
    element.setAttribute("aria-busy", String(isBusy));
    const isOld = this.isOld && !isBusy && "result" in element.dataset && element.querySelector(".result") !== null;
    if (isBusy && this.isOld) return; // It stays as it was marked until there is a new answer.
    element.classList.toggle("old", isOld);
    element.querySelector(".old-mark")?.remove();
    if (!isOld) return;
    element.prepend(Object.assign(document.createElement("p"), { className: "old-mark", textContent: OLD }));
    for (const button of all("button:not([data-choice])", element)) button.setAttribute("aria-disabled", "true");
  }
}

const parts = all(".part").map((element) => new Part(element));

/** @type {{ job: Job, isWanted: () => boolean } | null} */
let request = null;
/** @type {string[]} */
let sayings = []; // the new results since the last change
let typedAt = -Infinity;
let timer = 0;
let wantedFocus = "";

/**
 * Record that a key has changed a text, or that Enter or leaving the box has finished it.
 * @param {boolean} isTyping
 */
export function noteTyping(isTyping) {
  typedAt = isTyping ? performance.now() : -Infinity;
  if (!isTyping) refresh();
}

/**
 * Move the focus to a control, once the page has it.
 * @param {string} name
 */
export function focusWhenDrawn(name) {
  wantedFocus = name;
  refresh();
}

/** Stop the request that is running if it is a long one, to make way for something more urgent. */
export function makeWay() {
  const job = request?.job;
  if (job) setTimeout(() => job.stop(), job.began + LONG_MS - performance.now());
}

/**
 * Run something that may remove or hide the element in focus, and then keep the focus near it.
 * @param {() => void} update
 */
function keepingFocus(update) {
  const focused = document.activeElement;
  const part = focused?.closest(".part");
  update();
  if (!focused || focused === document.body) return;
  const isThere = (/** @type {Element} */ element) => element.isConnected && !element.closest("[hidden]");
  if (isThere(focused)) return;
  const canHold = part instanceof HTMLElement && isThere(part) && part.hasChildNodes();
  (canHold ? part : one("main", HTMLElement)).focus({ preventScroll: true });
}

/** @param {Part[]} stale */
function moveFocus(stale) {
  const control = controlsNamed(wantedFocus).at(0) ?? document.getElementById(wantedFocus);
  if (stale.some((part) => part.stage === 0)) return;
  wantedFocus = "";
  if (!control) return;
  unfold(control);
  control.focus();
}

/** Show where each part stands, and ask for the next that are stale. */
function refresh() {
  keepingFocus(reflect);
  clearTimeout(timer);
  const sinceTyping = performance.now() - typedAt;
  const isTyping = sinceTyping < PAUSE_MS;
  const stale = parts.filter((part) => part.isStale);
  for (const part of parts) {
    const isStale = stale.includes(part);
    // What is out of sight is emptied, so that it cannot come back looking new.
    if (isStale && !part.isShown && part.signature) part.settle("", { html: "" });
    part.mark(part.isShown && (isStale || (part.isOld && isTyping)));
  }
  const refused = isTyping ? [] : parts.filter((part) => part.isShown && !stale.includes(part));
  showRefusals(refused.flatMap(({ element, refusal }) => (refusal ? [[element, refusal]] : [])));

  const due = stale.filter((part) => part.isShown);
  if (wantedFocus) moveFocus(due);
  const stage = Math.min(...due.map((part) => part.stage));
  if (request) {
    if (!request.isWanted()) makeWay();
  } else if (due.length && stage >= FIRST_SLOW_STAGE && sinceTyping < BETWEEN_KEYS_MS) {
    timer = setTimeout(refresh, BETWEEN_KEYS_MS - sinceTyping);
  } else if (due.length) {
    void draw(due.filter((part) => part.stage === stage));
  } else if (isTyping) {
    timer = setTimeout(refresh, PAUSE_MS - sinceTyping);
  }
}

/**
 * Leave every stale part as old, and say why.
 * @param {string} reason
 */
function giveUp(reason) {
  const stale = parts.filter((part) => part.isStale && part.isShown);
  for (const part of stale) part.settle(signatureOf(part.uses), {});
  showNotice(reason, () => {
    for (const part of stale) part.signature = "again";
    keepingFocus(hideNotice);
    refresh();
  });
}

/** @param {Part[]} due */
async function draw(due) {
  const job = new Job();
  const signatures = due.map((part) => signatureOf(part.uses));
  const isWanted = () => due.every((part, index) => part.isShown && signatures[index] === signatureOf(part.uses));
  request = { job, isWanted };
  try {
    const answer = await job.ask("/draw", { parts: due.map((part) => part.element.id) }, (response) => response.json());
    if (answer?.parts) {
      keepingFocus(() => due.forEach((part, index) => part.settle(signatures[index], answer.parts[part.element.id])));
      if (sayings.length) sayOnceRested(sayings.join(" "));
    } else if (job.wasStoppedByUser) {
      giveUp("Stopped.");
      one("#retry", HTMLElement).focus();
    }
  } catch (error) {
    giveUp(messageOf(error));
  }
  request = null;
  if (!isWanted()) sayings = [];
  refresh();
}

/** Redraw the parts whenever the state changes, or a fold is opened. */
export function keepPartsFresh() {
  onChange(() => {
    sayings = [];
    // The way to try again stays for as long as something that was given up on is still wanted.
    if (!parts.some((part) => part.isOld && !part.refusal && part.isShown && !part.isStale)) hideNotice();
    refresh();
  });
  document.addEventListener("toggle", refresh, true);
}
