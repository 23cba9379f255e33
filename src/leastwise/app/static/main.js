/**
 * The start of the page. It computes nothing: it keeps the controls' values, and shows the HTML that the server sends.
 *
 *     state      the values, and their place in the browser's history
 *     server     requests, with the token
 *     progress   the bar and the Stop button for long requests
 *     parts      finds the parts that are stale, and has them drawn again
 *     morph      changes a part to match new HTML, and keeps the focus
 *     controls   from clicks and keys to the state
 *     reflect    from the state back to the controls
 *     refusals   puts each refusal beside its control
 *     actions    changes that the server works out, and downloads
 *     files      dropped, chosen and pasted data
 *     clipboard  copies code and tables
 *     scatter    the points that can be dragged
 *     messages   the notice, and what is said to a screen reader
 *     dom        finds elements
 */

import { listenToControls } from "./controls.js";
import { listenForFiles } from "./files.js";
import { showNotice } from "./messages.js";
import { keepPartsFresh } from "./parts.js";
import { listenToScatter } from "./scatter.js";
import { connect, messageOf } from "./server.js";
import { startState } from "./state.js";

// An address with a new token, pasted over the old one, differs only after the # and so would load nothing.
addEventListener("hashchange", () => location.reload());

try {
  const firstState = await connect();
  keepPartsFresh();
  listenToControls();
  listenForFiles();
  listenToScatter();
  startState(firstState);
} catch (error) {
  showNotice(messageOf(error));
}
