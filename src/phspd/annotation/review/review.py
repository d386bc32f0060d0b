"""The takes under review, and the answers to what the page asks about them."""

import os
import threading
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from phspd.annotation.export.formats import ExportOptions
from phspd.annotation.export.source import Source
from phspd.annotation.review.finding import find_labels, moved_take
from phspd.annotation.review.scene import Scene
from phspd.annotation.review.verdicts import DOUBTFUL, Verdicts, read_quality, read_verdicts
from phspd.errors import PhspdError
from phspd.files import require_exists
from phspd.progress import progress
from phspd.storage.annotation_record import read_annotation_record
from phspd.storage.decisions import Decisions, decide, read_decisions
from phspd.storage.labels import LABELS_FILE

OPEN_TAKES = 3


@dataclass(frozen=True)
class ReviewOptions:
    takes: Path | None = None
    """Where the take is, or a folder above the takes, if they have moved since annotation."""
    take_name: str | None = None
    """Its name there, if that is a PHSPD root; by default the one in annotation.json."""
    rig: Path | None = None
    """By default the rig.json beside the labels."""
    body: Path | None = None
    """The model that the labels were made with; by default the one in annotation.json."""
    normals: Path | None = None
    """What `phspd normals` wrote, if that is not the labels folder."""
    show_progress: bool = False


class Review:
    """Takes are numbered as in `found`. Labels that are written again are read again."""

    def __init__(self, path: Path, options: ReviewOptions, pool: Executor):
        for given in filter(None, (options.takes, options.rig, options.body, options.normals)):
            require_exists(given)
        self._root = path.parent if path.name == LABELS_FILE and path.is_file() else path
        self.found = find_labels(self._root)
        if options.take_name and len(self.found) > 1:
            raise PhspdError(
                f"--take names one sequence, but {path} has the labels of {len(self.found)}. "
                "Give one labels folder, or leave out --take."
            )
        self._options, self._pool = options, pool
        self._verdicts: dict[int, tuple[int, Verdicts]] = {}
        self._cached_scene = lru_cache(OPEN_TAKES)(self._open_scene)
        self._opening = threading.Lock()
        with progress("Reading takes", len(self.found), options.show_progress) as advance:
            for number in range(len(self.found)):
                with suppress(PhspdError, OSError):  # the list of takes shows it
                    self._current_verdicts(number)
                advance(1)

    def takes(self) -> list[dict[str, Any]]:
        return [self._summary(number) for number in range(len(self.found))]

    def take(self, number: int) -> dict[str, Any]:
        """Every frame's quality and verdict, and whatever can be drawn of the take."""
        folder = self.found[number].folder
        verdicts = read_verdicts(folder)
        quality = read_quality(folder, verdicts.frame)
        content = {
            "frame": verdicts.frame.tolist(),
            "doubt": verdicts.doubt.tolist(),
            "doubtful": verdicts.doubtful.astype(int).tolist(),
            "doubtfulFrom": DOUBTFUL,
            "fitted": verdicts.fitted.astype(int).tolist(),
            "reason": quality.column("reason"),
            "measures": quality.measures(),
            "verdicts": _standing(verdicts, read_decisions(folder)),
        }
        self._cached_scene.cache_clear()  # so that a reload finds a disk that was plugged in
        try:
            record = read_annotation_record(folder)
            content["notes"] = [*record.get("notes", []), *record.get("problems", [])]
            scene = self._scene(number)
            content["scene"], problem = scene.describe(), scene.problem
        except PhspdError as error:
            problem = f"Nothing can be drawn. {error}"
        return content | {"problems": list(filter(None, (problem, quality.problem)))}

    def frame(self, number: int, frame: int, overlay: bool = True) -> dict[str, Any]:
        return self._scene(number).draw(frame, self._pool, overlay)

    def decide(self, number: int, start: int, stop: int, accepted: bool | None) -> dict[str, Any]:
        """Save a decision on a half-open range of frames, and return the take's new verdicts."""
        verdicts = self._current_verdicts(number)
        return _standing(verdicts, decide(self.found[number].folder, start, stop, accepted))

    def _summary(self, number: int) -> dict[str, Any]:
        folder, name, subject, built = self.found[number]
        summary = {"number": number, "name": name, "subject": subject, "built": built}
        try:
            verdicts = self._current_verdicts(number)
            return summary | {"counts": verdicts.counts(verdicts.decided(read_decisions(folder)))}
        except (PhspdError, OSError) as error:
            return summary | {"error": str(error)}

    def _current_verdicts(self, number: int) -> Verdicts:
        written = self._written(number)
        if number not in self._verdicts or self._verdicts[number][0] != written:
            self._verdicts[number] = written, read_verdicts(self.found[number].folder)
        return self._verdicts[number][1]

    def _written(self, number: int) -> int:
        return (self.found[number].folder / LABELS_FILE).stat().st_mtime_ns

    def _scene(self, number: int) -> Scene:
        with self._opening:
            return self._cached_scene(number, self._written(number))

    def _open_scene(self, number: int, _written: int) -> Scene:
        folder, options = self.found[number].folder, self._options
        take, name = self._take_path(folder), options.take_name
        source = Source(
            folder, ExportOptions(body=options.body, take=take, take_name=name, rig=options.rig)
        )
        normals = options.normals / folder.relative_to(self._root) if options.normals else folder
        verdicts = self._current_verdicts(number)
        return Scene(source, verdicts.fitted, verdicts.automatic, normals)

    def _take_path(self, folder: Path) -> Path | None:
        """None where annotation.json is right. Among many takes, only some may have moved."""
        recorded = str(read_annotation_record(folder).get("take") or "")
        in_place = recorded and os.path.exists(folder / recorded)  # noqa: PTH110 (never raises)
        if self._options.takes is None or (in_place and len(self.found) > 1):
            return None
        return moved_take(recorded, self._options.takes)


def _standing(verdicts: Verdicts, decisions: Decisions) -> dict[str, Any]:
    decided = verdicts.decided(decisions)
    return {
        "decided": decided.tolist(),
        "accepted": verdicts.accepted(decided).astype(int).tolist(),
        "counts": verdicts.counts(decided),
    }
