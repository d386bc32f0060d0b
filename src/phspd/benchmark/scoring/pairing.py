"""The frames that a task scores, each with its one row of the submission."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pandas as pd

from phspd.benchmark.checks import are_finite
from phspd.benchmark.submission import PARAMETERS, SUBMISSION_FILE, Submission
from phspd.benchmark.tasks import Task
from phspd.benchmark.views import view_of
from phspd.cores import MAX_THREADS, usable_cores
from phspd.errors import PhspdError
from phspd.progress import progress
from phspd.storage.dataset.frames import Label
from phspd.storage.dataset.reader import Dataset

if TYPE_CHECKING:
    from phspd.body.model import Body

Job = TypeVar("Job")
Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class Errors:
    """What scoring one task finds."""

    by_frame: dict[str, np.ndarray]
    """Each metric for each frame."""
    messages: list[str] = field(default_factory=list)
    draw: Callable[[int], np.ndarray] | None = None
    """An RGB picture of a frame, by its place in the pairing."""
    has_truth: np.ndarray | None = None
    """False for a frame whose truth turned out to be empty. By default none is."""


class Pairing:
    """Nothing is ever skipped: leaving out the hard frames would improve any score."""

    def __init__(
        self,
        task: Task,
        frames: Dataset,
        submission: Submission,
        body_file: Path | None,
        show_progress: bool,
    ):
        self.task, self.frames, self.submission = task, frames, submission
        self._body_file, self._show_progress = body_file, show_progress
        self.view = submission.header.view
        self.rows = _matching_rows(frames, submission)

    def __len__(self) -> int:
        return len(self.rows)

    def has(self, *names: str) -> bool:
        return all(name in self.submission.columns for name in names)

    def column(self, name: str) -> np.ndarray:
        """A finite value for every frame."""
        if not self.has(name):
            raise PhspdError(
                f"{self.submission.path} has no '{name}', which the {self.task} task needs. Add "
                f"it, or take the task out of {SUBMISSION_FILE}."
            )
        values = self.submission.columns[name][self.rows]
        if len(bad := self.rows[~are_finite(values)]):
            raise PhspdError(
                f"'{name}' in {self.submission.path} is missing or not finite in {len(bad)} "
                f"frames, such as {self.submission.describe(bad[0])}. Give every frame your best "
                "guess: none is skipped."
            )
        return values

    @cached_property
    def labels(self) -> Label:
        return self.frames.labels()

    @cached_property
    def betas(self) -> np.ndarray:
        betas = self.column("betas").astype(np.float32)
        if betas.shape[1] > self.body.num_betas:
            raise PhspdError(
                f"{self.submission.path} has {betas.shape[1]} betas, and its body has only "
                f"{self.body.num_betas}. Check the body model."
            )
        return betas

    @cached_property
    def parameters(self) -> tuple[np.ndarray, ...]:
        return self.betas, *(self.column(name).astype(np.float32) for name in PARAMETERS[1:])

    @cached_property
    def body(self) -> "Body":
        from phspd.body.loading import body_for_labels

        models = {self.frames.takes[take].body_model for take in set(self.frames.index["take"])}
        if len(models) > 1:
            raise PhspdError(
                f"{self.frames.path} is labelled with several bodies, so parameters cannot be "
                "scored on it. Submit joints and meshes, or build it with one body."
            )
        return body_for_labels(models.pop(), self._body_file)

    def in_view(self, points: np.ndarray, places: slice = slice(None)) -> np.ndarray:
        """(frames, N, 3) points of the dataset's world, in the submission's camera frame."""
        if self.view == "polarization":
            return points
        T = self._view_poses[places]
        return points @ T[:, :3, :3].mT + T[:, None, :3, 3]

    def each(self, work: Callable[[Job], Item], jobs: Iterable[Job]) -> Iterator[Item]:
        """Work on one job for each frame, in order, on all cores and in bounded memory.

        `jobs` is read in this thread, since on Python 3.11 two threads cannot safely load .npy.
        """
        threads, running = min(usable_cores(), MAX_THREADS), deque[Future[Item]]()
        with ThreadPoolExecutor(threads) as pool, self.progress() as advance:
            for job in jobs:
                running.append(pool.submit(work, job))
                if len(running) > 2 * threads:
                    yield running.popleft().result()
                    advance(1)
            yield from (future.result() for future in running)

    def progress(self) -> AbstractContextManager[Callable[[int], None]]:
        return progress(f"Scoring {self.task}", len(self), self._show_progress)

    @cached_property
    def _view_poses(self) -> np.ndarray:
        return np.array([view_of(each, self.view).camera.T_camera_world for each in self.frames])


def _matching_rows(frames: Dataset, submission: Submission) -> np.ndarray:
    wanted = frames.index[["take", "frame"]].astype({"take": str})
    rows = pd.MultiIndex.from_frame(submission.index).get_indexer(pd.MultiIndex.from_frame(wanted))
    if len(missing := wanted[rows < 0]):
        take, frame = missing.iloc[0]
        raise PhspdError(
            f"{submission.path} lacks {len(missing)} of the {len(wanted)} frames to be scored, "
            f"such as frame {frame} of '{take}'. Predict them all: leaving frames out could "
            "improve a score. If it is for another part or split, give --part or --split."
        )
    return rows
