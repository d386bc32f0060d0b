// The page's words about the open take and its current frame.

import { byId, counted, element } from "./dom.js";
import { describeCounts } from "./lists.js";

const problems = new Map();

/** Replace the messages of one `source`. */
export function showProblems(source, tone, messages) {
  if (!messages.length && !problems.get(source)?.length) return;
  problems.set(
    source,
    messages.map((message) => element("p", tone, message)),
  );
  byId("problems").replaceChildren(...[...problems.values()].flat());
}

export function showTake(summary, take) {
  document.title = `${summary.name} · phspd review`;
  byId("take-name").textContent = summary.name;
  const counts = take?.verdicts.counts;
  const facts = counts
    ? [describeCounts(counts), `${counts.toCheck.toLocaleString("en")} to check`]
    : [];
  byId("take-facts").textContent = [summary.subject, ...facts, take?.scene?.take]
    .filter(Boolean)
    .join(" · ");
  const notes = take?.notes ?? [];
  byId("notes-button").hidden = !notes.length;
  byId("notes-button").textContent = counted(notes.length, "note");
  byId("notes")
    .querySelector("ul")
    .replaceChildren(...notes.slice(0, 500).map((note) => element("li", "", note)));
  byId("undo").disabled = !take?.canUndo;
  document.querySelector("footer").hidden = !take;
}

export function showFrame({ take, row, range }) {
  if (document.activeElement !== byId("frame")) byId("frame").value = take.frame[row];
  byId("verdict").className = `badge ${take.tone(row)}`;
  byId("verdict").textContent = take.verdictText(row);
  byId("reason").textContent = byId("reason").title = take.reasonText(row);
  const measures = Object.entries(take.measures).map(([name, values]) => [
    name.replaceAll("_", " "),
    values[row],
  ]);
  byId("measures").replaceChildren(
    ...[["doubt", take.doubt[row].toFixed(2)], ...measures].map(([name, value]) =>
      element(
        "div",
        "",
        element("dt", "", name),
        element("dd", "", !value || value === "nan" ? "–" : value),
      ),
    ),
  );
  const size =
    range && range.last > range.first
      ? ` (${(range.last - range.first + 1).toLocaleString("en")})`
      : "";
  byId("range").textContent = take.rangeText(range ?? { first: row, last: row }) + size;
}
