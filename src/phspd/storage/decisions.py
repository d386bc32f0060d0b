"""decisions.json: the frames that a reviewer accepted or rejected, kept beside a take's labels.

Decisions are by frame number, so they outlast any number of annotations of the take.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from filelock import FileLock

from phspd.errors import PhspdError
from phspd.files import read_versioned_json, write_json
from phspd.storage.labels import LABELS_FILE, Labels, labels_file, read_labels

DECISIONS_FILE = "decisions.json"
DECISIONS_VERSION = 1
MAX_DECISIONS_BYTES = 16 << 20


class Decision(NamedTuple):
    start: int
    stop: int
    """The first frame after the range."""
    accepted: bool


@dataclass(frozen=True)
class Decisions:
    ranges: tuple[Decision, ...] = ()
    """In order, and never overlapping."""

    def with_range(self, start: int, stop: int, accepted: bool | None) -> "Decisions":
        """The newer decision wins. None leaves those frames to the automatic verdict again."""
        if not 0 <= start < stop:
            raise PhspdError(f"{start}:{stop} is not a range of frames. End it after its start.")
        before = [r._replace(stop=min(r.stop, start)) for r in self.ranges if r.start < start]
        after = [r._replace(start=max(r.start, stop)) for r in self.ranges if r.stop > stop]
        new = [] if accepted is None else [Decision(int(start), int(stop), bool(accepted))]
        merged: list[Decision] = []
        for part in (*before, *new, *after):
            if merged and (merged[-1].stop, merged[-1].accepted) == (part.start, part.accepted):
                merged[-1] = merged[-1]._replace(stop=part.stop)
            else:
                merged.append(part)
        return Decisions(tuple(merged))

    def apply(self, labels: Labels) -> Labels:
        """`labels` with `accepted` as decided. A frame with no finite label stays rejected."""
        accepted = labels.accepted.copy()
        for start, stop, verdict in self.ranges:
            accepted[(labels.frame >= start) & (labels.frame < stop)] = verdict
        for values in (labels.time, labels.pose, labels.transl, labels.joints):
            accepted &= np.isfinite(values).all(axis=tuple(range(1, values.ndim)))
        return replace(labels, accepted=accepted)


def read_decisions(folder: Path) -> Decisions:
    """Those in a labels folder; none if it has not been reviewed."""
    path = folder / DECISIONS_FILE
    if not path.exists():
        return Decisions()
    content = read_versioned_json(path, DECISIONS_VERSION, MAX_DECISIONS_BYTES)
    try:
        rows = [[entry[name] for name in Decision._fields] for entry in content["ranges"]]
        ranges = sorted(msgspec.convert(rows, list[Decision], strict=False))
        valid = all(r.start < r.stop for r in ranges)
    except (KeyError, TypeError, msgspec.ValidationError):
        valid = False
    if not valid or any(first.stop > second.start for first, second in pairwise(ranges)):
        raise PhspdError(
            f"{path} needs 'ranges' that do not overlap, each like "
            '{"start": 10, "stop": 20, "accepted": false}. Correct it.'
        )
    return Decisions(tuple(ranges))


def decide(folder: Path, start: int, stop: int, accepted: bool | None) -> Decisions:
    """Save one decision at once. Several reviewers may do so together."""
    with FileLock(folder / ".decisions.lock"):
        decisions = read_decisions(folder).with_range(start, stop, accepted)
        ranges = [decision._asdict() for decision in decisions.ranges]
        write_json(folder / DECISIONS_FILE, {"version": DECISIONS_VERSION, "ranges": ranges})
    return decisions


def read_reviewed_labels(path: Path) -> Labels:
    """As `read_labels`, with the decisions beside a labels.npz applied."""
    file = labels_file(path)
    labels = read_labels(file)
    return read_decisions(file.parent).apply(labels) if file.name == LABELS_FILE else labels
