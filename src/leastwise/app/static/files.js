/** Data that are dropped on the page, chosen or pasted. */

import { act } from "./actions.js";
import { one } from "./dom.js";
import { showNotice } from "./messages.js";
import { Job } from "./progress.js";
import { messageOf } from "./server.js";

const chooser = one("#file", HTMLInputElement);
const dialog = one("#pasting", HTMLDialogElement);
const cells = one("#cells", HTMLTextAreaElement);

/**
 * Send a file to the server, and have it read.
 * @param {File} file
 */
async function open(file) {
  // The server would refuse it too, but a browser that is cut off while it sends does not show the reason.
  if (file.size > Number(chooser.dataset.mostBytes)) {
    showNotice(chooser.dataset.tooLarge ?? "");
    return;
  }
  try {
    const options = { body: file, headers: { "X-File-Name": encodeURIComponent(file.name) } };
    const answer = await new Job().send("/upload", options, (response) => response.json());
    if (answer) await act("open_data", answer.id);
  } catch (error) {
    showNotice(messageOf(error));
  }
}

/** @param {DragEvent} event */
function onDrag(event) {
  if (!event.dataTransfer?.types.includes("Files")) return;
  event.preventDefault(); // or else the browser would leave the page, and show the file
  document.body.classList.toggle("dropping", event.type === "dragover");
  if (event.type !== "drop") return;
  const { files, items } = event.dataTransfer;
  if (files.length !== 1 || items[0].webkitGetAsEntry()?.isDirectory) {
    showNotice("Drop one file. For a folder, start the page with its name: leastwise app FOLDER");
  } else {
    void open(files[0]);
  }
}

/** Take data in each of the three ways. */
export function listenForFiles() {
  addEventListener("dragover", onDrag);
  addEventListener("dragleave", onDrag);
  addEventListener("drop", onDrag);
  chooser.addEventListener("change", () => {
    const file = chooser.files?.item(0);
    if (file) void open(file);
    chooser.value = ""; // so that the same file can be chosen again once it is mended
  });
  one("#paste", HTMLElement).addEventListener("click", () => dialog.showModal());
  one("#cancel-cells", HTMLElement).addEventListener("click", () => dialog.close());
  one("#use-cells", HTMLElement).addEventListener("click", () => {
    dialog.close();
    void open(new File([cells.value], dialog.dataset.fileName ?? ""));
  });
}
