// The page's state, and what each action does to it.

import { ask } from "./api.js";
import { byId } from "./dom.js";
import { showFrame, showProblems, showTake } from "./facts.js";
import { listen } from "./keys.js";
import { StretchList, TakeList } from "./lists.js";
import { Stage } from "./stage.js";
import { Take } from "./take.js";
import { Timeline } from "./timeline.js";

const DETAIL_ROWS = 200;
const FRAMES_AHEAD = 6;
const LEAP = 10;

const state = {
  take: null,
  row: 0,
  /** The selected `first` and `last` rows, and the row that they grow from. */
  range: null,
  anchor: null,
  /** Between the keys I and O, the range follows the current row. */
  marking: false,
  /** The stretch that was last jumped to. */
  visited: null,
  stride: 1,
  overlay: true,
  playback: null,
};
const stage = new Stage((error) => {
  showProblems("frame", "rejected", error ? [error.message] : []);
  if (error) pause();
});
const stretchList = new StretchList(inTurn(goToStretch));
const timelines = [
  new Timeline(byId("detail"), DETAIL_ROWS, inTurn(pick)),
  new Timeline(byId("overview"), Infinity, inTurn(pick)),
];
let takeList, opening, addressTimer;
let saving,
  queue = Promise.resolve();

/** Input waits for a save in progress, so that quick keys do just what slow ones would. */
function inTurn(action) {
  return (...values) => {
    queue = queue
      .then(() => saving)
      .then(() => void action(...values))
      .catch(reportError);
  };
}

async function openTake(summary, frame) {
  if (!summary) return;
  pause();
  opening = summary;
  state.take = null;
  takeList.mark(summary);
  byId("stage").ariaBusy = "true";
  const take = await Take.open(summary).catch((error) => error);
  if (opening !== summary) return;
  const failed = take instanceof Error;
  showProblems("take", failed ? "rejected" : "doubtful", failed ? [take.message] : take.problems);
  showProblems("frame", "rejected", []);
  Object.assign(state, { take: failed ? null : take, stride: 1, visited: null });
  select(null);
  byId("stage").ariaBusy = "false";
  byId("saved").textContent = "";
  stage.open(state.take);
  stretchList.fill(state.take);
  showTake(summary, state.take);
  if (failed) return;
  takeList.update(Object.assign(summary, { counts: take.verdicts.counts, error: undefined }));
  byId("detail").hidden = take.frame.length <= DETAIL_ROWS;
  const worst = stretchList.neighbour(null, 1);
  if (frame === undefined && worst) goToStretch(worst);
  else goTo(take.rowOf(frame ?? 0));
}

function refresh() {
  const { take, row, range } = state;
  showFrame(state);
  stretchList.mark(row);
  for (const timeline of timelines) timeline.draw({ take, row, range });
}

function goTo(wanted) {
  const { take, stride } = state;
  const row = (state.row = take.within(wanted));
  if (state.marking) select(state.anchor, row, true);
  refresh();
  clearTimeout(addressTimer);
  addressTimer = setTimeout(
    () => history.replaceState(null, "", `#${take.summary.number}/${take.frame[row]}`),
    200,
  );
  const ahead = Array.from({ length: FRAMES_AHEAD }, (_, count) => row + (count + 1) * stride);
  if (!state.playback)
    ahead.splice(1, 0, row - stride, stretchList.neighbour(state.visited, 1)?.worst);
  const frames = ahead.map((other) => take.frame[other]).filter((frame) => frame !== undefined);
  return stage.show(take.frame[row], state.overlay, frames);
}

function select(anchor, row, marking = false) {
  Object.assign(state, { anchor, marking });
  state.range =
    anchor === null ? null : { first: Math.min(anchor, row), last: Math.max(anchor, row) };
}

function pick(row, anchor) {
  if (!state.take) return;
  pause();
  if (anchor !== null || !state.marking) select(anchor, row);
  goTo(row);
}

function goToStretch(stretch) {
  if (!state.take) return;
  pause();
  state.visited = stretch;
  select(stretch.first, stretch.last);
  goTo(stretch.worst);
}

/** Leaving a range drops it, so that a decision never lands on frames that are out of sight. */
function move(wanted, selecting) {
  const { take, range, anchor, marking } = state;
  const row = take.within(wanted);
  pause();
  if (selecting || marking) select(anchor ?? state.row, row, marking);
  else if (range && (row < range.first || row > range.last)) select(null);
  goTo(row);
}

function step(stride, selecting) {
  state.stride = stride;
  move(state.row + stride, selecting);
}

function jumpToDoubt(direction) {
  const stretch = stretchList.neighbour(state.visited, direction);
  if (stretch) goToStretch(stretch);
  else if (takeList.nextToCheck()) openTake(takeList.nextToCheck());
  else byId("saved").textContent = "Nothing is left to check.";
}

function pause() {
  state.playback = null;
  byId("play").textContent = "Play";
}

/** Every frame is shown, more slowly if need be, except at speeds above 1. */
async function play() {
  const playback = (state.playback = {});
  byId("play").textContent = "Pause";
  if (!state.marking && state.range?.first === state.range?.last) select(null);
  if (!state.range && state.row === state.take.lastRow) state.row = -1;
  while (state.playback === playback) {
    const { take, row } = state;
    const loop = state.marking ? null : state.range;
    const speed = Number(byId("speed").value);
    if (!loop && row === take.lastRow) return pause();
    state.stride = Math.max(speed, 1);
    const seconds = state.stride / speed / (take.scene?.rate ?? 15);
    const shown = goTo(
      loop && (row < loop.first || row + state.stride > loop.last)
        ? loop.first
        : row + state.stride,
    );
    await Promise.all([shown, new Promise((resolve) => setTimeout(resolve, 1000 * seconds))]);
  }
}

/** A change is shown only once it is on disk. */
async function save(change) {
  const { take } = state;
  pause();
  try {
    const done = (await change(take)).toLowerCase();
    byId("saved").textContent = `Saved: ${done}${take.summary.built ? ", for the next build" : ""}`;
    showProblems("saving", "rejected", []);
  } catch (error) {
    byId("saved").textContent = "";
    showProblems("saving", "rejected", [
      `A decision on ${take.summary.name} was not saved. ${error.message}`,
    ]);
  }
  takeList.update(take.summary);
  stretchList.fill(take);
  showTake(take.summary, take);
  refresh();
}

function decide(accepted, verb) {
  const range = state.range ?? { first: state.row, last: state.row };
  state.marking = false;
  saving = save(async (take) => {
    await take.decide(range, accepted);
    return `${take.rangeText(range)} ${verb}`;
  });
}

function undo() {
  if (state.take.canUndo)
    saving = save(async (take) => `${take.rangeText(await take.undo())} restored`);
}

function mark(anchor, marking) {
  select(anchor, state.row, marking);
  refresh();
}

const ANYWHERE = {
  previousTake: () => openTake(takeList.neighbour(-1)),
  nextTake: () => openTake(takeList.neighbour(1)),
  help: () => byId("help").showModal(),
};
const IN_A_TAKE = {
  play: () => (state.playback ? pause() : play()),
  back: (selecting) => step(-1, selecting),
  forward: (selecting) => step(1, selecting),
  leapBack: (selecting) => step(-LEAP, selecting),
  leapForward: (selecting) => step(LEAP, selecting),
  first: (selecting) => move(0, selecting),
  last: (selecting) => move(state.take.lastRow, selecting),
  nextDoubt: () => jumpToDoubt(1),
  previousDoubt: () => jumpToDoubt(-1),
  markIn: () => mark(state.row, true),
  markOut: () => mark(state.anchor ?? state.row, false),
  selectAll() {
    select(0, state.take.lastRow);
    refresh();
  },
  deselect() {
    stage.views.enlarge(null);
    mark(null);
  },
  accept: () => decide(true, "accepted"),
  reject: () => decide(false, "rejected"),
  clear: () => decide(null, "cleared"),
  undo,
  overlay() {
    state.overlay = !state.overlay;
    byId("overlay").ariaPressed = String(state.overlay);
    goTo(state.row);
  },
  notes: () => byId("notes").showModal(),
};

byId("frame").onfocus = ({ target }) => target.select();
byId("frame").onchange = ({ target }) => {
  const frame = Number.parseInt(target.value.replace(/\D/g, ""));
  if (state.take && frame >= 0) move(state.take.rowOf(frame));
};
byId("frame").onblur = () => state.take && refresh();

try {
  const takes = await ask("takes");
  takeList = new TakeList(takes, inTurn(openTake));
  listen(
    inTurn((action, shifted) => (ANYWHERE[action] ?? (state.take && IN_A_TAKE[action]))?.(shifted)),
  );
  const [, number, frame] = location.hash.match(/^#(\d+)\/(\d+)$/) ?? [];
  if (takes[number]) openTake(takes[number], Number(frame));
  else openTake(takeList.shown.find((take) => !take.error) ?? takes[0]);
} catch (error) {
  showProblems("take", "rejected", [error.message]);
}
