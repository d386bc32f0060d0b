"""One take's frames: how doubtful each is, and what the annotation and the reviewer made of it."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from phspd.annotation.quality import QUALITY_FILE
from phspd.errors import PhspdError
from phspd.storage.decisions import Decision, Decisions
from phspd.storage.labels import read_labels
from phspd.storage.tables import Row, read_series, read_table

DOUBTFUL = 0.7
"""Frames are rejected from a doubt of 1, and worth a look from here."""
UNDECIDED = -1

_NOT_MEASURES = ("", "frame", "accepted", "reason", "doubt")


@dataclass(frozen=True, eq=False)
class Verdicts:
    """Each array has a row for every labelled frame."""

    frame: np.ndarray
    doubt: np.ndarray
    automatic: np.ndarray
    """Whether the annotation accepted it."""
    fitted: np.ndarray
    """Whether it has a body. No decision accepts a frame without one."""

    @property
    def doubtful(self) -> np.ndarray:
        return (self.doubt >= DOUBTFUL) | ~self.automatic

    def decided(self, decisions: Decisions) -> np.ndarray:
        """1 where the reviewer accepted, 0 where they rejected, and `UNDECIDED` elsewhere."""
        decided = np.full(len(self.frame), UNDECIDED)
        for start, stop, accepted in decisions.ranges:
            decided[(self.frame >= start) & (self.frame < stop)] = accepted
        return decided

    def accepted(self, decided: np.ndarray) -> np.ndarray:
        return np.where(decided == UNDECIDED, self.automatic, (decided == 1) & self.fitted)

    def counts(self, decided: np.ndarray) -> dict[str, Any]:
        undecided = decided == UNDECIDED
        return {
            "frames": len(self.frame),
            "rejected": int((~self.accepted(decided)).sum()),
            "decided": int((~undecided).sum()),
            "toCheck": int((self.doubtful & undecided).sum()),
            "worstDoubt": float(self.doubt[undecided].max(initial=0)),
        }


@dataclass(frozen=True)
class Quality:
    """The cells of quality.csv in the order of the labels; empty for a frame that it lacks."""

    rows: list[Row | None]
    problem: str = ""

    def column(self, name: str) -> list[str]:
        return [row.text(name) if row else "" for row in self.rows]

    def measures(self) -> dict[str, list[str]]:
        names = next((row.cells for row in self.rows if row), {})
        return {name: self.column(name) for name in names if name not in _NOT_MEASURES}


def read_verdicts(folder: Path) -> Verdicts:
    """Without a readable quality.csv, the doubt is 1 for a rejected frame and 0 for the rest."""
    labels = read_labels(folder)
    if not len(labels):
        raise PhspdError(f"The labels in {folder} have no frames. Annotate the take again.")
    frames, doubt = labels.frame.tolist(), (~labels.accepted).astype(float)
    with suppress(PhspdError):  # `read_quality` reports it
        stated = read_series(folder / QUALITY_FILE, "doubt")
        doubt = np.array(list(map(stated.get, frames, doubt.tolist())))
    fitted = Decisions((Decision(0, frames[-1] + 1, True),)).apply(labels).accepted
    return Verdicts(labels.frame, doubt, labels.accepted, fitted)


def read_quality(folder: Path, frames: np.ndarray) -> Quality:
    try:
        read_series(folder / QUALITY_FILE, "doubt")
        rows = {row.integer("frame"): row for row in read_table(folder / QUALITY_FILE, ("frame",))}
    except PhspdError as error:
        return Quality([None] * len(frames), f"No doubts or reasons are shown. {error}")
    return Quality([rows.get(frame) for frame in frames.tolist()])
