/**
 * The points that can be dragged, or moved by keys. The server draws them, and this turns places into values.
 *
 * An *item* is a point or, after the last point, a handle of the user's line, which moves only up and down.
 */

import { one } from "./dom.js";
import { showNotice } from "./messages.js";
import { change, currentValues } from "./state.js";

/**
 * @typedef {object} Scene - what the server has drawn
 * @property {number[]} x
 * @property {number[]} y
 * @property {{ name: string, x: number, y: number }[]} handles
 * @property {number} chosen
 * @property {[number, number]} steps - by which x and y move
 * @property {number} mostPoints
 */

const REACH_PIXELS = 18; // from an item, within which a press takes hold of it
const STEPS_OF_A_KEY = 2;
const STEPS_WITH_SHIFT = 20;
const RING_RADIUS = 13;
const HANDLE_RADIUS = 7;
/** @type {Record<string, [number, number]>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowDown: [0, -1], ArrowUp: [0, 1] };

const part = one("#scatter", HTMLElement);
let drags = 0;
let isDragging = false;

/** One axis of the picture, which maps values to shares of the frame and back. */
class Axis {
  /**
   * @param {string | undefined} limits
   * @param {number} step
   */
  constructor(limits, step) {
    const [low, high] = (limits ?? "").split(" ").map(Number);
    this.low = low;
    this.high = high;
    this.step = step;
  }

  /** @param {number} value */
  shareOf(value) {
    return (value - this.low) / (this.high - this.low);
  }

  /** @param {number} share */
  valueAt(share) {
    return this.low + share * (this.high - this.low);
  }

  /**
   * Return the nearest round value within the frame, as text.
   * @param {number} value
   */
  rounded(value) {
    const least = Math.ceil(this.low / this.step) + 1;
    const most = Math.floor(this.high / this.step) - 1;
    const steps = Math.min(Math.max(Math.round(value / this.step), least), most);
    return String(Number((steps * this.step).toPrecision(15)));
  }
}

/** The points as they stand now. The state has them once they have been touched, and may be ahead of the picture. */
class Board {
  constructor() {
    this.element = one("#board", HTMLElement);
    this.frame = one(".frame", SVGRectElement, this.element);
    /** @type {Scene} */
    this.scene = JSON.parse(this.element.dataset.scene ?? "");
    this.across = new Axis(this.frame.dataset.xLimits, this.scene.steps[0]);
    this.up = new Axis(this.frame.dataset.yLimits, this.scene.steps[1]);
    const values = currentValues();
    this.x = [values["line.x"] ?? this.scene.x].flat().map(String);
    this.y = [values["line.y"] ?? this.scene.y].flat().map(String);
    this.items = [
      ...this.x.map((x, index) => ({ x: Number(x), y: Number(this.y[index]) })),
      ...this.scene.handles.map(({ name, x, y }) => ({ x, y: Number(values[name] ?? y) })),
    ];
    this.chosen = Math.min(Number(values["line.point"] ?? this.scene.chosen), this.items.length - 1);
  }

  /**
   * Return the changes that choose an item and put it at these values. The item after the last is a new point.
   * @param {number} item
   * @param {string} x
   * @param {string} y
   */
  placing(item, x, y) {
    const handle = this.scene.handles[item - this.x.length];
    if (handle) return { [handle.name]: y, "line.point": String(item) };
    const index = Math.min(item, this.x.length);
    return {
      "line.x": this.x.toSpliced(index, 1, x),
      "line.y": this.y.toSpliced(index, 1, y),
      "line.point": `${index}`,
    };
  }

  /**
   * Return the round values under the pointer.
   * @param {PointerEvent} event
   * @returns {[string, string]}
   */
  under({ clientX, clientY }) {
    const box = this.frame.getBoundingClientRect();
    const x = this.across.valueAt((clientX - box.left) / box.width);
    const y = this.up.valueAt((box.bottom - clientY) / box.height);
    return [this.across.rounded(x), this.up.rounded(y)];
  }

  /**
   * Return the item within reach of the pointer, or -1.
   * @param {PointerEvent} event
   */
  itemNear({ clientX, clientY }) {
    const box = this.frame.getBoundingClientRect();
    const distances = this.items.map(({ x, y }) => {
      const left = box.left + this.across.shareOf(x) * box.width;
      const top = box.bottom - this.up.shareOf(y) * box.height;
      return Math.hypot(left - clientX, top - clientY);
    });
    const least = Math.min(...distances);
    return least < REACH_PIXELS ? distances.indexOf(least) : -1;
  }

  /**
   * Draw a circle about an item.
   * @param {number} item
   * @param {string} kind
   * @param {number} radius
   */
  encircle(item, kind, radius) {
    const { x, y, width, height } = this.frame.getBBox();
    const cx = x + this.across.shareOf(this.items[item].x) * width;
    const cy = y + (1 - this.up.shareOf(this.items[item].y)) * height;
    if (!Number.isFinite(cx + cy)) return;
    const circle = document.createElementNS("http://www.w3.org/2000/svg", "circle");
    for (const [name, value] of Object.entries({ cx, cy, r: radius, class: kind }))
      circle.setAttribute(name, `${value}`);
    this.frame.parentElement?.append(circle);
  }
}

/** Draw the handles, and a ring about the chosen item. */
function decorate() {
  if (!part.querySelector("#board")) return;
  const board = new Board();
  board.scene.handles.forEach((_, index) => board.encircle(board.x.length + index, "handle", HANDLE_RADIUS));
  if (board.chosen >= 0) board.encircle(board.chosen, "ring", RING_RADIUS);
}

/** @param {PointerEvent} event */
function onPress(event) {
  if (event.button !== 0 || !(event.target instanceof Element) || !event.target.closest("svg.picture svg")) return;
  const board = new Board();
  const item = board.itemNear(event);
  if (item < 0 && board.x.length >= board.scene.mostPoints) {
    showNotice(`There can be at most ${board.scene.mostPoints} points.`);
    return;
  }
  drags += 1;
  isDragging = true;
  board.element.setPointerCapture(event.pointerId);
  const changes = item < 0 ? board.placing(board.items.length, ...board.under(event)) : { "line.point": `${item}` };
  change(changes, `drag ${drags}`);
}

/** @param {PointerEvent} event */
function onMove(event) {
  if (!isDragging) return;
  const board = new Board();
  change(board.placing(board.chosen, ...board.under(event)), `drag ${drags}`);
}

/**
 * Return the changes that a key makes, or null if it is not one of ours.
 * @param {Board} board
 * @param {KeyboardEvent} event
 */
function changesOfKey(board, { key, shiftKey }) {
  const { chosen, items } = board;
  if (chosen < 0) return null;
  if (key === "PageUp" || key === "PageDown") {
    const next = chosen + (key === "PageUp" ? -1 : 1);
    return { "line.point": String((next + items.length) % items.length) };
  }
  if (key === "Delete" || key === "Backspace") {
    return { "line.x": board.x.toSpliced(chosen, 1), "line.y": board.y.toSpliced(chosen, 1) };
  }
  if (!(key in ARROWS)) return null;
  const [right, up] = ARROWS[key].map((sign) => sign * (shiftKey ? STEPS_WITH_SHIFT : STEPS_OF_A_KEY));
  const { x, y } = items[chosen];
  const newX = right ? board.across.rounded(x + right * board.across.step) : String(x);
  const newY = up ? board.up.rounded(y + up * board.up.step) : String(y);
  return board.placing(chosen, newX, newY);
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const isBrowsers = event.altKey || event.ctrlKey || event.metaKey;
  if (isBrowsers || !(event.target instanceof HTMLElement) || event.target.id !== "board") return;
  const changes = changesOfKey(new Board(), event);
  if (!changes) return;
  event.preventDefault();
  change(changes, event.key in ARROWS ? "arrows" : "");
}

/** Let the points be moved, added and removed. */
export function listenToScatter() {
  part.addEventListener("drawn", decorate);
  part.addEventListener("pointerdown", onPress);
  part.addEventListener("pointermove", onMove);
  part.addEventListener("lostpointercapture", () => (isDragging = false));
  part.addEventListener("keydown", onKey);
}
