/** From the state to the page: what each control holds, which button is chosen, and which elements show. */

import { all, controlsNamed, isControl } from "./dom.js";
import { currentValues } from "./state.js";

/** @import { Control } from "./dom.js" */

/**
 * Say whether a condition of `data-when` holds. "a=b|c" needs one of those values, "a=" none, and "a" any.
 * @param {string} condition
 */
function holds(condition) {
  const [name, allowed] = condition.split("=");
  const value = currentValues()[name] ?? "";
  if (allowed === undefined) return value.length > 0;
  return allowed.split("|").includes(String(value));
}

/**
 * Return what the server wrote into a control, which stands while the state has no value for it.
 * @param {Control} control
 */
function servedText(control) {
  if (control instanceof HTMLSelectElement) {
    const options = [...control.options];
    return (options.find((option) => option.defaultSelected) ?? options[0]).value;
  }
  if (control.type === "checkbox") return control.defaultChecked ? "on" : "";
  return control.defaultValue;
}

/**
 * @param {Control} control
 * @param {string} text
 */
function fill(control, text) {
  if (control instanceof HTMLInputElement && control.type === "checkbox") {
    control.checked = text !== "";
    return;
  }
  // Writing even the same text would move the caret.
  if (control.value !== text) control.value = text;
  // A list that lacks the value shows what the server chose in its place.
  if (control instanceof HTMLSelectElement && control.selectedIndex < 0) control.value = servedText(control);
}

function fillControls() {
  /** @type {Map<string, number>} */
  const seen = new Map();
  for (const control of all("input[name], select[name], input[data-action]").filter(isControl)) {
    const place = seen.get(control.name) ?? 0;
    seen.set(control.name, place + 1);
    const value = currentValues()[control.name] ?? servedText(control);
    fill(control, Array.isArray(value) ? (value[place] ?? "") : value);
  }
}

/** Put each slider at the stop nearest to the number in its box. */
function placeSliders() {
  for (const slider of all("[data-slides]").filter(isControl)) {
    const [box] = controlsNamed(slider.dataset.slides ?? "");
    const distances = stopsOf(slider).map((stop) => Math.abs(Number(stop) - Number(box.value)));
    fill(slider, String(distances.indexOf(Math.min(...distances))));
    slider.setAttribute("aria-valuetext", box.value || "none");
  }
}

/**
 * Return the values at which a slider can rest.
 * @param {HTMLElement} slider
 */
export function stopsOf(slider) {
  return (slider.dataset.stops ?? "").split(" ");
}

/** Make the page agree with the state. */
export function reflect() {
  for (const element of all("[data-when]")) {
    element.hidden = !(element.dataset.when ?? "").split(" ").every(holds);
  }
  for (const button of all("[data-choice]")) {
    const isChosen = currentValues()[button.dataset.choice ?? ""] === button.getAttribute("value");
    button.setAttribute("aria-pressed", String(isChosen));
  }
  fillControls();
  placeSliders();
}
