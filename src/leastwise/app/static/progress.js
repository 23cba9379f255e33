/** Work that can be stopped, and the bar that shows once it has lasted a second. */

import { one } from "./dom.js";
import { send } from "./server.js";
import { currentValues } from "./state.js";

const PATIENCE_MS = 1000;
const POLL_MS = 250;

const box = one("#progress", HTMLElement);
const label = one("label", HTMLElement, box);
const bar = one("progress", HTMLProgressElement, box);

/** @type {Set<Job>} */
const running = new Set();
let pollTimer = 0;

/** One request for work. */
export class Job {
  name = crypto.randomUUID();
  began = performance.now();
  wasStoppedByUser = false;
  #controller = new AbortController();

  /**
   * Send a request, and return what `read` makes of its response. A job that is stopped returns null.
   * @template T
   * @param {string} path
   * @param {RequestInit} options
   * @param {(response: Response) => Promise<T>} read
   * @returns {Promise<T | null>}
   */
  async send(path, options, read) {
    const { signal } = this.#controller;
    running.add(this);
    document.body.classList.add("working");
    pollTimer ||= setTimeout(poll, PATIENCE_MS);
    try {
      return await read(await send(path, { ...options, signal }));
    } catch (error) {
      if (signal.aborted) return null;
      throw error;
    } finally {
      running.delete(this);
      if (!running.size) hideBar();
    }
  }

  /**
   * Send the state with some further fields, as `send` does.
   * @template T
   * @param {string} path
   * @param {object} fields
   * @param {(response: Response) => Promise<T>} read
   */
  ask(path, fields, read) {
    const body = JSON.stringify({ job: this.name, state: currentValues(), ...fields });
    return this.send(path, { body }, read);
  }

  /** Stop waiting, and tell the server to stop working. */
  stop() {
    if (!running.has(this)) return;
    this.#controller.abort();
    send("/stop", { body: JSON.stringify({ job: this.name }) }).catch(() => {}); // A server that has ended has stopped.
  }
}

function hideBar() {
  clearTimeout(pollTimer);
  pollTimer = 0;
  box.hidden = true;
  document.body.classList.remove("working");
}

async function poll() {
  pollTimer = setTimeout(poll, POLL_MS);
  const response = await send("/progress", { method: "GET" }).catch(() => null); // The job itself tells of a failure.
  const step = await response?.json();
  if (!step || !running.size) return;
  label.textContent = `${step.label}…`;
  if (step.share === null) bar.removeAttribute("value");
  else bar.value = step.share;
  box.hidden = false;
}

one("#stop", HTMLElement).addEventListener("click", () => {
  for (const job of running) {
    job.wasStoppedByUser = true;
    job.stop();
  }
});
