"""Finished parts of a long annotation, kept so that an interrupted run resumes."""

import hashlib
import json
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from phspd.annotation.job import Job
from phspd.annotation.recipes.fit import Arrays
from phspd.storage.arrays import read_arrays, write_arrays
from phspd.storage.rig_file import rig_to_json

_LAYOUT = 3
"""Raise it when the arrays or frames in a part change, and older parts are computed again."""


class Checkpoints:
    def __init__(self, folder: Path, job: Job, shape: np.ndarray):
        """Parts are reused only for the same take, rig, settings and fitted `shape`."""
        self._folder, self._problems = folder, job.observer.problems
        self._saved: set[str] = set()
        take = job.take
        what = [
            _LAYOUT,
            take.path.resolve(),
            take.name,
            job.settings,
            job.keypoints,
            job.body.identity,
        ]
        text = json.dumps([*map(str, what), rig_to_json(take.rig), shape.round(3).tolist()])
        self._key = hashlib.sha256(text.encode() + job.frames.tobytes()).hexdigest()[:16]

    def has(self, index: int) -> bool:
        return self._path(index).exists()

    def part(self, index: int, compute: Callable[[], Mapping[str, np.ndarray]]) -> Arrays:
        if self.has(index):
            arrays = read_arrays(self._path(index))
            self._problems.update(arrays.pop("problems").tolist())
        else:
            arrays = dict(compute())
            unsaved = self._problems - self._saved
            write_arrays(self._path(index), {**arrays, "problems": np.array(sorted(unsaved), str)})
            self._saved |= unsaved
        return arrays

    def _path(self, index: int) -> Path:
        return self._folder / f"{self._key}-{index}.npz"

    @staticmethod
    def discard(folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
