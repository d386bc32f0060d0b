// The two lists at the side: takes, and the open take's frames, by doubt.

import { byId, counted, element, listRow, markCurrent } from "./dom.js";
import { worseFirst } from "./take.js";

const MOST_STRETCHES = 200;
const PEAKS = 10;
const names = new Intl.Collator(undefined, { numeric: true });
const toCheck = ({ counts }) => counts?.toCheck ?? Number.MAX_SAFE_INTEGER;
const ORDERS = {
  doubt: (a, b) => toCheck(b) - toCheck(a) || b.counts?.worstDoubt - a.counts?.worstDoubt || 0,
  name: () => 0,
};

/** Its order holds while decisions are made, so that no take slips away under the pointer. */
export class TakeList {
  #rows = new Map();
  #current;

  constructor(takes, choose) {
    Object.assign(this, { takes, choose });
    byId("filter").oninput = byId("order").onchange = () => this.#arrange();
    this.#arrange();
  }

  neighbour(step) {
    return this.shown[this.shown.indexOf(this.#current) + step];
  }

  /** The next take, going round, that has frames to check. */
  nextToCheck() {
    const at = this.shown.indexOf(this.#current);
    const others = [...this.shown.slice(at + 1), ...this.shown.slice(0, Math.max(at, 0))];
    return others.find((take) => take.counts?.toCheck);
  }

  update(take) {
    this.#rows.get(take)?.replaceWith(this.#row(take));
    this.#count();
    this.mark(this.#current);
  }

  mark(take) {
    this.#current = take;
    markCurrent(byId("takes"), this.#rows.get(take));
  }

  #arrange() {
    const words = byId("filter").value.toLowerCase().split(/\s+/);
    const matches = (take) =>
      words.every((word) => `${take.name} ${take.subject}`.toLowerCase().includes(word));
    const order = ORDERS[byId("order").value];
    this.shown = this.takes
      .filter(matches)
      .sort((a, b) => order(a, b) || names.compare(a.name, b.name));
    this.#rows.clear();
    byId("takes").replaceChildren(...this.shown.map((take) => this.#row(take)));
    if (!this.shown.length) byId("takes").append(element("p", "", "No take matches."));
    this.#count();
    this.mark(this.#current);
  }

  #count() {
    const open = this.takes.filter((take) => take.counts?.toCheck).length;
    byId("takes-count").textContent = `${open} of ${this.takes.length} to check`;
  }

  #row(take) {
    const { counts, error } = take;
    const [badge, tone] = error
      ? ["unreadable", "rejected"]
      : counts.toCheck
        ? [counts.toCheck.toLocaleString("en"), "doubtful"]
        : ["✓", "accepted"];
    const row = listRow(take.name, badge, tone, error ?? describeCounts(counts), () =>
      this.choose(take),
    );
    this.#rows.set(take, row);
    return row;
  }
}

export function describeCounts({ frames, rejected, decided }) {
  const parts = [counted(frames, "frame"), `${rejected.toLocaleString("en")} rejected`];
  return [...parts, ...(decided ? [`${decided.toLocaleString("en")} decided`] : [])].join(" · ");
}

export class StretchList {
  #stretches = [];
  #listed = [];

  constructor(choose) {
    this.choose = choose;
  }

  fill(take) {
    this.#stretches = take?.stretches() ?? [];
    const open = this.#stretches.filter((stretch) => stretch.open).length;
    byId("stretches-count").textContent = take
      ? `${open || "no"} ${open === 1 ? "stretch" : "stretches"} left`
      : "";
    this.#listed = take ? [...this.#stretches, ...take.peaks(PEAKS)].slice(0, MOST_STRETCHES) : [];
    byId("stretches").replaceChildren(...this.#listed.map((stretch) => this.#row(take, stretch)));
  }

  mark(row) {
    const at = this.#listed.findIndex(({ first, last }) => first <= row && row <= last);
    markCurrent(byId("stretches"), byId("stretches").children[at]);
  }

  /** The undecided stretch after (1) or before (-1) `visited`, going round; at first, the worst. */
  neighbour(visited, step) {
    const open = this.#stretches.filter((stretch) => stretch.open);
    if (step < 0) open.reverse();
    return open.find((stretch) => visited && step * worseFirst(visited, stretch) < 0) ?? open[0];
  }

  #row(take, stretch) {
    const { worst, doubt, open } = stretch;
    const detail = (!take.isDecided(worst) && take.reasonText(worst)) || take.verdictText(worst);
    const tone = open ? take.tone(worst) : "quiet";
    return listRow(take.rangeText(stretch), doubt.toFixed(2), tone, detail, () =>
      this.choose(stretch),
    );
  }
}
