/** Changes to the state that the server works out, and files that it makes. */

import { confirmBriefly, showNotice } from "./messages.js";
import { makeWay } from "./parts.js";
import { Job } from "./progress.js";
import { reflect } from "./reflect.js";
import { noteChanged } from "./refusals.js";
import { messageOf } from "./server.js";
import { change, currentValues } from "./state.js";

const SAVING_MS = 60_000; // for which a download's bytes are held for the browser

// Each action starts from the state that the one before it left, however fast the clicks come.
let queue = Promise.resolve();

/**
 * @param {string} name
 * @param {string} argument
 * @param {string} gesture
 * @returns {Promise<void>}
 */
async function runAction(name, argument, gesture) {
  makeWay();
  try {
    const before = currentValues();
    const answer = await new Job().ask("/act", { name, argument }, (response) => response.json());
    if (answer?.refusal) showNotice(answer.refusal.message);
    if (!answer?.changes) return reflect(); // A tick that was clicked in vain goes back.
    const { confirmation, ...changes } = answer.changes;
    // If the user has typed in the meantime, the action starts again from that.
    const isOvertaken = Object.keys(changes).some((key) => before[key] !== currentValues()[key]);
    if (isOvertaken) return await runAction(name, argument, gesture);
    Object.keys(changes).forEach(noteChanged);
    change(changes, gesture);
    if (confirmation) confirmBriefly(confirmation);
  } catch (error) {
    showNotice(messageOf(error));
  }
}

/**
 * Have the server work out a change, and make it.
 * @param {string} name
 * @param {string} argument
 * @param {string} gesture - as in `change`
 */
export function act(name, argument = "", gesture = "") {
  queue = queue.then(() => runAction(name, argument, gesture));
  return queue;
}

/**
 * Hand a response to the browser as a file to save, or else show its refusal.
 * @param {Response} response
 */
async function save(response) {
  const name = response.headers.get("X-File-Name");
  if (name === null) {
    const { refusal } = await response.json();
    if (refusal) showNotice(refusal.message);
    return;
  }
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download: decodeURIComponent(name) }).click();
  setTimeout(() => URL.revokeObjectURL(href), SAVING_MS);
}

/**
 * Have the server make a file, and save it.
 * @param {string} name
 * @param {string} argument
 */
export async function download(name, argument) {
  try {
    await new Job().ask("/download", { name, argument }, save);
  } catch (error) {
    showNotice(messageOf(error));
  }
}
