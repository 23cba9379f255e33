/** Requests to the server, each with the token. */

/** @import { Values } from "./state.js" */

/**
 * @typedef {object} Refusal
 * @property {string} message
 * @property {string | null} section - of the state, where one is at fault
 * @property {string | null} control - the name of the control at fault, where that is known
 * @property {number | null} [place] - among several controls of that name
 */

const ENDED = "leastwise has ended. To start it again, run “leastwise app” in a terminal.";

let token = "";

/** A request that failed, with a sentence for the user. */
class Failure extends Error {}

/**
 * Return what to tell the user of a failed request. Any other error is a bug, and is thrown again.
 * @param {unknown} error
 */
export function messageOf(error) {
  if (error instanceof Failure) return error.message;
  throw error;
}

/**
 * Send a request, and return its response if that is a success.
 * @param {string} path
 * @param {RequestInit} options
 */
export async function send(path, options = {}) {
  const headers = { ...options.headers, "X-Leastwise-Token": token };
  let response;
  try {
    response = await fetch(path, { method: "POST", ...options, headers });
  } catch (error) {
    throw options.signal?.aborted ? error : new Failure(ENDED);
  }
  if (!response.ok) throw new Failure(await response.text());
  return response;
}

/**
 * Take the secret out of the address, trade it for the token, and return the state that a new page starts with.
 * @returns {Promise<Values>}
 */
export async function connect() {
  token = location.hash.slice(1) || (sessionStorage.getItem("token") ?? "");
  history.replaceState(history.state, "", location.pathname);
  const start = await (await send("/start")).json();
  token = start.token;
  sessionStorage.setItem("token", token);
  return start.state;
}
