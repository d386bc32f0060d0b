"""Finished parts of a long annotation, kept so that an interrupted run resumes."""

import hashlib
import json
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from phspd.annotation.job import Job
from phspd.storage.arrays import read_arrays, write_arrays
from phspd.storage.rig_file import rig_to_json

Arrays = dict[str, np.ndarray]


class Checkpoints:
    def __init__(self, folder: Path, job: Job, shape: np.ndarray):
        """Parts are reused only for the same take, rig, settings and fitted `shape`."""
        self._folder, self._problems = folder, job.observer.problems
        take = job.take
        what = [take.path.resolve(), take.name, job.settings, job.keypoints, job.body.identity]
        text = json.dumps([*map(str, what), rig_to_json(take.rig), shape.round(3).tolist()])
        self._key = hashlib.sha256(text.encode() + job.frames.tobytes()).hexdigest()[:16]

    def part(self, index: int, compute: Callable[[], Mapping[str, np.ndarray]]) -> Arrays:
        path = self._folder / f"{self._key}-{index}.npz"
        if path.exists():
            arrays = read_arrays(path)
            self._problems.update(arrays.pop("problems").tolist())
            return arrays
        known = set(self._problems)
        arrays = dict(compute())
        write_arrays(
            path, {**arrays, "problems": np.array(sorted(set(self._problems) - known), str)}
        )
        return arrays

    @staticmethod
    def discard(folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)


def joined(parts: list[Arrays]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
