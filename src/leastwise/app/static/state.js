/** The values of the controls. They are kept in the browser's history, so Back undoes a change and a reload loses none. */

/** @typedef {string | string[]} Value */
/** @typedef {Record<string, Value>} Values */
/** @typedef {Record<string, Value | null>} Changes - in which null takes a value away */

/** @type {Values} */
const DEFAULTS = { "view.screen": "model", "view.language": "python" };
const GESTURE_MS = 1500; // Changes by one control that follow each other so closely are one step in the history.
const SAVE_MS = 350; // Browsers refuse to have their history written much more often.

/** @type {Values} */
let values = {};
const narrow = matchMedia("(width < 30rem)");
/** @type {(() => void)[]} */
const listeners = [];
let lastGesture = { name: "", time: 0 };
let saveTimer = 0;

/** Return all the values. */
export function currentValues() {
  return values;
}

/**
 * Return the section that a control's name begins with.
 * @param {string} name
 */
export function sectionOf(name) {
  return name.split(".", 1)[0];
}

/**
 * Return a text that changes when any value in these sections does.
 * @param {string[]} sections
 */
export function signatureOf(sections) {
  const names = Object.keys(values).filter((name) => sections.includes(sectionOf(name)));
  return JSON.stringify(names.sort().map((name) => [name, values[name]]));
}

/**
 * Have a function called after each change.
 * @param {() => void} listener
 */
export function onChange(listener) {
  listeners.push(listener);
}

/** @param {Values} next */
function become(next) {
  values = { ...DEFAULTS, ...next, "window.narrow": narrow.matches ? "on" : "" };
  for (const listener of listeners) listener();
}

function cancelSave() {
  clearTimeout(saveTimer);
  saveTimer = 0;
}

function save() {
  cancelSave();
  history.replaceState(values, "");
}

/** @param {Changes} changes */
function isKeeping(changes) {
  return Object.keys(changes).every((name) => sectionOf(name) === "kept");
}

/**
 * Return the values of an entry in the history, with the models that are kept now.
 * Going back to look at an earlier model must not lose a later one. Only on the table's screen does Back undo those.
 * @param {Values} entry
 * @returns {Values}
 */
function withKeptModels(entry) {
  if (entry["view.screen"] === "table" && values["view.screen"] === "table") return entry;
  const others = Object.entries(entry).filter(([name]) => sectionOf(name) !== "kept");
  return Object.fromEntries([...others, ...Object.entries(values).filter(([name]) => sectionOf(name) === "kept")]);
}

/**
 * Change some values.
 * @param {Changes} changes
 * @param {string} gesture - the name of a run of changes, such as the typing in one box, that Back undoes as one
 */
export function change(changes, gesture = "") {
  const next = { ...values };
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) delete next[name];
    else next[name] = value;
  }
  if (JSON.stringify(next) === JSON.stringify(values)) return;

  const time = performance.now();
  const continues = gesture !== "" && gesture === lastGesture.name && time - lastGesture.time < GESTURE_MS;
  lastGesture = { name: gesture, time };
  if (continues || (isKeeping(changes) && values["view.screen"] !== "table")) {
    saveTimer ||= setTimeout(save, SAVE_MS);
  } else {
    if (saveTimer) save();
    history.pushState(next, "");
  }
  become(next);
}

/**
 * Take up the values that the history has, as after a reload, or else these.
 * @param {Values} first
 */
export function startState(first) {
  addEventListener("popstate", (event) => {
    cancelSave();
    lastGesture = { name: "", time: 0 };
    become(withKeptModels(event.state ?? first));
    save();
  });
  addEventListener("beforeunload", save);
  narrow.addEventListener("change", () => become(values));
  become(history.state ?? first);
  save();
}
