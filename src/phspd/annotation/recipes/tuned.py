"""The default recipe: survey the subject, then fit the take window by window."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from phspd.annotation.job import Job
from phspd.annotation.quality import measure_fit
from phspd.annotation.recipes.checkpoints import Arrays, Checkpoints, joined
from phspd.annotation.recipes.rig_check import as_seen_by
from phspd.annotation.recipes.survey import floor_of, gather_bursts, gatherer_of, survey
from phspd.fitting.evidence import Evidence
from phspd.fitting.folds import fit_folds
from phspd.fitting.mannequin import Figure
from phspd.fitting.parameters import unpack
from phspd.fitting.solver import fit_poses
from phspd.fitting.views import skeleton_of

WINDOW_FRAMES = 512
MARGIN_FRAMES = 6
"""Fitted on each side of a window and thrown away, so that windows meet without a seam."""


@dataclass(frozen=True)
class Fit:
    """What a recipe gives."""

    betas: np.ndarray
    clothing: np.ndarray | None
    per_frame: Arrays
    """`pose`, `transl`, `joints`, each depth view's `offsets`, and the measures of quality."""


def run_tuned(job: Job, checkpoints: Path, advance: Callable[[int], None]) -> Fit:
    if len(job.frames) <= WINDOW_FRAMES:
        evidence = Evidence.join(list(_gather(job, job.frames, advance)))
        rig = job.take.rig
        figure = fit_figure(job, evidence)
        evidence = as_seen_by(job.take.rig, rig, evidence)
        parts = [_fit_window(job, figure, evidence, slice(None))]
        advance(len(evidence))
    else:
        figure = fit_figure(job, gather_bursts(job))
        kept = Checkpoints(checkpoints, job, figure.shape.cpu().numpy())
        stream = _Stream(job, advance)
        parts = []
        for start in range(0, len(job.frames), WINDOW_FRAMES):
            parts.append(kept.part(start, partial(stream.fit_window, figure, start)))
            stream.skip_to(start + len(parts[-1]["pose"]))
            advance(len(parts[-1]["pose"]))
    clothing = figure.clothing.clamp(min=0)
    return Fit(figure.betas.cpu().numpy(), clothing.cpu().numpy(), joined(parts))


def fit_figure(job: Job, evidence: Evidence) -> Figure:
    problem = survey(job, evidence)
    return problem.figure.mannequin.dress(problem.figure.shape, fit_folds(problem))


def _gather(job: Job, frames: np.ndarray, advance: Callable[[int], None]) -> Iterator[Evidence]:
    for chunk in job.observer.observe(frames, job.new_source(), gatherer_of(job)):
        advance(len(chunk))
        yield chunk


class _Stream:
    """Evidence for successive windows, from one pass that starts at the first one asked for."""

    def __init__(self, job: Job, advance: Callable[[int], None]):
        self._job, self._advance = job, advance
        self._chunks: Iterator[Evidence] | None = None
        self._held: list[Evidence] = []
        self._first = 0

    def skip_to(self, row: int) -> None:
        if self._chunks is None:
            self._advance(row - self._first)
            self._first = row

    def fit_window(self, figure: Figure, start: int) -> Arrays:
        job, first = self._job, max(start - MARGIN_FRAMES, 0)
        stop = min(start + WINDOW_FRAMES + MARGIN_FRAMES, len(job.frames))
        if self._chunks is None:
            self._chunks, self._first = _gather(job, job.frames[first:], self._advance), first
        while self._first + sum(map(len, self._held)) < stop:
            self._held.append(next(self._chunks))
        held = Evidence.join(self._held)[first - self._first :]
        self._held, self._first = [held], first
        inner = slice(start - first, start - first + WINDOW_FRAMES)
        return _fit_window(job, figure, held[: stop - first], inner)


def _fit_window(job: Job, figure: Figure, evidence: Evidence, inner: slice) -> Arrays:
    problem = fit_poses(figure, evidence.to(job.device), floor_of(job), job.pool)
    pose, transl = unpack(problem.parameters)
    joints = skeleton_of(figure, problem.parameters).joints
    offsets = problem.offsets[:, : len(job.take.rig.of_kind("depth"))]
    tensors = {"pose": pose, "transl": transl, "joints": joints, "offsets": offsets}
    arrays = {name: values.cpu().numpy() for name, values in tensors.items()}
    return {name: values[inner] for name, values in {**arrays, **measure_fit(problem)}.items()}
