// Doubt over time. A click seeks, and a drag selects.

import { clamp, colour, freshContext } from "./dom.js";

const TOP_DOUBT = 1.6;
const BAND = 5;
const RULER = 16;
const TICK_SPACING = 90;
const DRAG_PIXELS = 4;
const SEVERITY = ["accepted", "doubtful", "rejected"];

export class Timeline {
  #first = 0;
  #count = 1;
  #pressed = null;

  /** It shows at most `span` rows around the current one. Gestures call `pick(row, anchor)`. */
  constructor(canvas, span, pick) {
    Object.assign(this, { canvas, span });
    canvas.onpointerdown = (event) => {
      if (!this.view || event.button) return;
      canvas.setPointerCapture(event.pointerId);
      const row = this.#rowAt(event);
      this.#pressed = { row, x: event.offsetX, dragged: false };
      pick(row, event.shiftKey ? this.view.row : null);
    };
    canvas.onpointermove = (event) => {
      if (!this.view) return;
      const { take } = this.view;
      const row = this.#rowAt(event);
      const facts = [
        `Frame ${take.frame[row]}: doubt ${take.doubt[row].toFixed(2)}`,
        take.reasonText(row),
      ];
      canvas.title = facts.join("\n").trim();
      if (!this.#pressed) return;
      this.#pressed.dragged ||= Math.abs(event.offsetX - this.#pressed.x) > DRAG_PIXELS;
      if (this.#pressed.dragged) pick(row, this.#pressed.row);
    };
    canvas.onlostpointercapture = () => {
      this.#pressed = null;
    };
    new ResizeObserver(() => this.draw(this.view)).observe(canvas);
  }

  /** `view` is the take, its current row and the selected range; or null. */
  draw(view) {
    this.view = view;
    const context = freshContext(this.canvas);
    if (!view || !this.canvas.clientWidth) return;
    const { take, row, range } = view;
    this.#follow(take, row);
    const floor = this.canvas.clientHeight - RULER;
    if (range) {
      context.fillStyle = `${colour("accent")}30`;
      context.fillRect(
        this.#x(range.first),
        0,
        Math.max(this.#x(range.last + 1) - this.#x(range.first), 2),
        floor + RULER,
      );
    }
    this.#drawBars(context, take, floor - BAND - 2);
    this.#drawRuler(context, take, floor);
    context.fillStyle = colour("text");
    context.fillRect(Math.round(this.#x(row + 0.5)) - 1, 0, 2, floor);
  }

  #follow(take, row) {
    this.#count = Math.min(this.span, take.frame.length);
    const margin = this.#count / 8;
    const nearEdge = row < this.#first + margin || row > this.#first + this.#count - margin;
    if (nearEdge && !this.#pressed) this.#first = row - Math.floor(this.#count / 2);
    this.#first = clamp(this.#first, 0, take.frame.length - this.#count);
  }

  /** Where many frames share a column of pixels it shows their worst, so that none is lost. */
  #drawBars(context, take, base) {
    const height = (doubt) => Math.max((Math.min(doubt, TOP_DOUBT) / TOP_DOUBT) * (base - 4), 2);
    const colours = SEVERITY.map(colour);
    const columns = Math.min(this.#count, Math.floor(this.canvas.clientWidth / 2));
    const gap = this.canvas.clientWidth / columns > 4 ? 1 : 0;
    const rowAt = (column) => this.#first + Math.floor((column * this.#count) / columns);
    for (let column = 0; column < columns; column++) {
      let [doubt, severity, decision] = [0, 0, -1];
      for (let row = rowAt(column); row < rowAt(column + 1); row++) {
        const own = SEVERITY.indexOf(take.tone(row));
        doubt = Math.max(doubt, take.doubt[row]);
        severity = Math.max(severity, own);
        if (take.isDecided(row)) decision = Math.max(decision, own);
      }
      const left = Math.round(this.#x(rowAt(column)));
      const width = Math.round(this.#x(rowAt(column + 1))) - left;
      context.fillStyle = colours[severity] + (severity ? "" : "99");
      context.fillRect(left, base - height(doubt), width - gap, height(doubt));
      context.fillStyle = colours[decision] ?? colour("raised");
      context.fillRect(left, base + 2, width, BAND);
    }
    context.strokeStyle = colour("room");
    context.setLineDash([4, 4]);
    context.moveTo(0, Math.round(base - height(1)) + 0.5);
    context.lineTo(this.canvas.clientWidth, Math.round(base - height(1)) + 0.5);
    context.stroke();
  }

  #drawRuler(context, take, top) {
    const least = Math.max((TICK_SPACING * this.#count) / this.canvas.clientWidth, 1);
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
    context.fillStyle = colour("muted");
    context.font = "10px system-ui, sans-serif";
    for (
      let row = Math.ceil(this.#first / step) * step;
      row < this.#first + this.#count;
      row += step
    ) {
      context.fillRect(Math.round(this.#x(row)), top + 1, 1, 5);
      context.fillText(take.frame[row], this.#x(row) + 4, top + 12);
    }
  }

  #x(row) {
    return ((row - this.#first) / this.#count) * this.canvas.clientWidth;
  }

  #rowAt(event) {
    const offset = Math.floor((event.offsetX / this.canvas.clientWidth) * this.#count);
    return this.view.take.within(this.#first + offset);
  }
}
