/**
 * From clicks and keys to the state. The HTML says what each control does:
 *
 *     name           the control holds this value of the state; with data-repeats, one item of a list
 *     data-slides    the slider sets this value to one of its data-stops
 *     data-then      a change to a control within the element is followed by this action
 *     data-choice    the button sets this value to its own, and is pressed while that holds
 *     data-set       the button makes these changes
 *     data-focus     and then moves to the control of this name or id
 *     data-action    the button or tick runs this action of the server's, with its value
 *     data-once      the second click of a double click does nothing
 *     data-download  the button saves this file of the server's
 *     data-copy      the button copies the "code" or the "table" beside it
 *     data-when      the element shows only while these conditions hold
 */

import { act, download } from "./actions.js";
import { copy } from "./clipboard.js";
import { all, controlsNamed, isControl, one } from "./dom.js";
import { focusWhenDrawn, noteTyping } from "./parts.js";
import { stopsOf } from "./reflect.js";
import { noteChanged } from "./refusals.js";
import { change } from "./state.js";

/** @import { Control } from "./dom.js" */

const TYPED = ["text", "number", "search"];

/** @param {Control} control */
function valueOf(control) {
  if ("repeats" in control.dataset) return controlsNamed(control.name).map((each) => each.value);
  if (control instanceof HTMLInputElement && control.type === "checkbox") return control.checked ? "on" : "";
  if ("slides" in control.dataset) return stopsOf(control)[Number(control.value)];
  return control.value;
}

/** @param {Event} event */
function onInput({ target }) {
  if (!isControl(target)) return;
  const name = target.dataset.slides ?? target.name;
  if (!name) return;
  const isTyped = TYPED.includes(target.type);
  const then = target.closest("[data-then]")?.getAttribute("data-then");
  const gesture = isTyped || then || target.type === "range" ? name : "";
  if (isTyped) noteTyping(true);
  noteChanged(name);
  change({ [name]: valueOf(target) }, gesture);
  if (then) void act(then, "", gesture);
}

/**
 * Shut every menu but one.
 * @param {Element | null} kept
 */
function shutMenus(kept = null) {
  for (const menu of all("details.menu[open]")) {
    if (menu === kept) continue;
    if (menu.contains(document.activeElement)) one("summary", HTMLElement, menu).focus();
    menu.removeAttribute("open");
  }
}

/**
 * Say whether a button belongs to a result that is not that of the present settings.
 * Actions and downloads start from the state itself, so they need not wait for a result that is on its way.
 * @param {HTMLElement} button
 */
function isLocked(button) {
  const usesWhatIsShown = button.matches("[data-result] :is([data-set], [data-copy])");
  return button.ariaDisabled === "true" || (usesWhatIsShown && button.closest("[aria-busy=true]") !== null);
}

/** @param {MouseEvent} event */
function onClick(event) {
  if (!(event.target instanceof Element)) return;
  const button = event.target.closest("button, input[data-action]");
  shutMenus(button ? null : event.target.closest("details.menu"));
  if (!(button instanceof HTMLElement) || isLocked(button)) return;
  if ("once" in button.dataset && event.detail > 1) return;

  const { action, choice, focus, set } = button.dataset;
  const value = button.getAttribute("value") ?? "";
  if (choice) change({ [choice]: value });
  if (set) {
    const changes = JSON.parse(set);
    [...Object.keys(changes), focus ?? ""].forEach(noteChanged);
    change(changes);
  }
  if (focus) focusWhenDrawn(focus);
  if (action) void act(action, value);
  if (button.dataset.download) void download(button.dataset.download, value);
  if (button.dataset.copy) copy(button);
}

/** @param {KeyboardEvent} event */
function onKey({ key, target }) {
  if (key === "Escape") shutMenus();
  if (key === "Enter" && isControl(target)) noteTyping(false);
}

/**
 * Bring a menu into view as it opens, since it may hang below the end of a list that scrolls.
 * @param {Event} event
 */
function onToggle({ target }) {
  if (target instanceof Element && target.matches(".menu[open]")) {
    target.lastElementChild?.scrollIntoView({ block: "nearest" });
  }
}

/** Make every control work, including those that are drawn later. */
export function listenToControls() {
  document.addEventListener("input", onInput);
  document.addEventListener("click", onClick);
  document.addEventListener("keydown", onKey);
  document.addEventListener("toggle", onToggle, true);
}
