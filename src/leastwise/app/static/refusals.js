/** The library's refusals, each beside the control at fault. */

import { all, controlsNamed, unfold } from "./dom.js";
import { sayAtOnce } from "./messages.js";
import { sectionOf } from "./state.js";

/** @import { Refusal } from "./server.js" */

/**
 * The control that the user last changed in each section. It takes the blame where a refusal names none.
 * @type {Map<string, string>}
 */
const lastChanged = new Map();
/**
 * The name of the control beside which each message stands, so that it stays there while it lasts.
 * @type {Map<string, string>}
 */
let places = new Map();

/**
 * Record that the user has changed a control.
 * @param {string} name
 */
export function noteChanged(name) {
  lastChanged.set(sectionOf(name), name);
}

/**
 * Return a control of this name on the screen that shows. Of several, it is the one at a place, or else that in use.
 * @param {string | null | undefined} name
 * @param {number | null | undefined} place
 */
function shownControl(name, place) {
  const controls = controlsNamed(name ?? "").filter((control) => !control.closest("[hidden]"));
  if (typeof place === "number") return controls.at(place);
  return controls.find((control) => control === document.activeElement) ?? controls.at(0);
}

/** @param {Refusal} refusal */
function controlAtFault({ message, section, control, place }) {
  if (!section) return undefined;
  const firstOfSection = document.querySelector(`[name^="${section}."]`)?.getAttribute("name");
  const names = [control, places.get(message), lastChanged.get(section), firstOfSection];
  return names.map((name) => shownControl(name, place)).find(Boolean);
}

/**
 * Return a refusal as a paragraph. Any further lines point into a formula, and so keep their spacing.
 * @param {string} message
 * @param {string} id
 */
function paragraphOf(message, id) {
  const [sentence, ...pointer] = message.split("\n");
  const paragraph = Object.assign(document.createElement("p"), { id, className: "refusal", textContent: sentence });
  if (pointer.length) {
    paragraph.append(Object.assign(document.createElement("code"), { textContent: pointer.join("\n") }));
  }
  return paragraph;
}

/**
 * Have a refusal, or none, read out before a control's own help.
 * @param {Element} control
 * @param {string} id
 */
function describe(control, id) {
  const help = (control.getAttribute("aria-describedby") ?? "").replace(/^refusal-\d+/, "");
  control.setAttribute("aria-describedby", `${id} ${help.trim()}`.trim());
}

function clearRefusals() {
  for (const paragraph of all(".refusal")) paragraph.remove();
  for (const control of all("[aria-invalid]")) {
    control.removeAttribute("aria-invalid");
    describe(control, "");
  }
}

/**
 * Show these refusals and no others, each once. One that has no control stands in the first part that met it.
 * @param {[HTMLElement, Refusal][]} refused
 */
export function showRefusals(refused) {
  clearRefusals();
  /** @type {Map<string, string>} */
  const shown = new Map();
  for (const [part, refusal] of refused) {
    if (shown.has(refusal.message)) continue;
    const control = controlAtFault(refusal);
    const isNew = !places.has(refusal.message);
    const paragraph = paragraphOf(refusal.message, `refusal-${shown.size}`);
    shown.set(refusal.message, control?.name ?? "");
    if (isNew) sayAtOnce(refusal.message.split("\n", 1)[0]);
    if (!control) {
      part.prepend(paragraph);
      continue;
    }
    control.closest(".field")?.append(paragraph);
    control.setAttribute("aria-invalid", "true");
    describe(control, paragraph.id);
    if (isNew) unfold(control);
  }
  if (places.size && !shown.size) sayAtOnce("");
  places = shown;
}
