// One open take. A row is a place in its list of frames, whose numbers may have gaps.

import { ask } from "./api.js";
import { clamp } from "./dom.js";

const UNDECIDED = -1;
const DECISIONS = new Map([
  [1, true],
  [0, false],
  [UNDECIDED, null],
]);

/** The order of stretches. */
export const worseFirst = (a, b) => b.doubt - a.doubt || a.worst - b.worst;

export class Take {
  #history = [];

  static async open(summary) {
    return Object.assign(new Take(), { summary }, await ask(`takes/${summary.number}`));
  }

  get lastRow() {
    return this.frame.length - 1;
  }

  get canUndo() {
    return this.#history.length > 0;
  }

  rowOf(frame) {
    const row = this.frame.findIndex((number) => number >= frame);
    return row < 0 ? this.lastRow : row;
  }

  within(row) {
    return clamp(row, 0, this.lastRow);
  }

  isDecided(row) {
    return this.verdicts.decided[row] !== UNDECIDED;
  }

  tone(row) {
    if (!this.verdicts.accepted[row]) return "rejected";
    return this.doubtful[row] && !this.isDecided(row) ? "doubtful" : "accepted";
  }

  verdictText(row) {
    const tone = this.tone(row);
    const word = tone[0].toUpperCase() + tone.slice(1);
    return this.isDecided(row) && this.fitted[row] ? `${word} by you` : word;
  }

  reasonText(row) {
    if (this.reason[row]) return this.reason[row];
    if (!this.fitted[row]) return "no body was fitted";
    return this.doubt[row] >= this.doubtfulFrom && this.doubt[row] < 1
      ? "close to being rejected"
      : "";
  }

  rangeText({ first, last }) {
    return first === last
      ? `Frame ${this.frame[first]}`
      : `Frames ${this.frame[first]}–${this.frame[last]}`;
  }

  /** Runs of doubtful frames with one verdict, each with its `worst` row. Undecided ones lead. */
  stretches() {
    const kind = (row) => (this.doubtful[row] ? `${this.tone(row)} ${this.isDecided(row)}` : "");
    const found = runs(0, this.lastRow, kind).filter((run) => run.value);
    for (const run of found) {
      run.worst = run.first;
      for (let row = run.first; row <= run.last; row++) {
        if (this.doubt[row] > this.doubt[run.worst]) run.worst = row;
      }
      run.doubt = this.doubt[run.worst];
      run.open = !this.isDecided(run.first);
    }
    return found.sort((a, b) => b.open - a.open || worseFirst(a, b));
  }

  /** The highest local peaks of doubt among the frames that are not doubtful. */
  peaks(count) {
    const { doubt } = this;
    const isPeak = (row) =>
      doubt[row] > (doubt[row - 1] ?? 0) && doubt[row] >= (doubt[row + 1] ?? 0);
    const rows = [...doubt.keys()].filter((row) => !this.doubtful[row] && isPeak(row));
    rows.sort((a, b) => doubt[b] - doubt[a]);
    return rows
      .slice(0, count)
      .map((row) => ({ first: row, last: row, worst: row, doubt: doubt[row], open: false }));
  }

  /** `accepted` is true, false, or null for the automatic verdict. */
  async decide(range, accepted) {
    const before = runs(range.first, range.last, (row) => this.verdicts.decided[row]);
    await this.#save(range, accepted);
    this.#history.push({ range, before });
  }

  /** Put back what the last decision replaced, and return its range. */
  async undo() {
    const { range, before } = this.#history.at(-1);
    for (const run of before) await this.#save(run, DECISIONS.get(run.value));
    this.#history.pop();
    return range;
  }

  async #save({ first, last }, accepted) {
    const decision = { start: this.frame[first], stop: this.frame[last] + 1, accepted };
    this.verdicts = await ask(`takes/${this.summary.number}/decisions`, decision);
    this.summary.counts = this.verdicts.counts;
  }
}

function runs(first, last, valueOf) {
  const found = [];
  for (let row = first; row <= last; row++) {
    const value = valueOf(row);
    if (found.at(-1)?.value === value) found.at(-1).last = row;
    else found.push({ first: row, last: row, value });
  }
  return found;
}
