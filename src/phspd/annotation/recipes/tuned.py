"""The default recipe: survey the subject, then fit the take window by window."""

from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from phspd.annotation.job import Job
from phspd.annotation.quality import measure_fit
from phspd.annotation.recipes.checkpoints import Checkpoints
from phspd.annotation.recipes.fit import Arrays, Fit, joined
from phspd.annotation.recipes.rig_check import as_seen_by
from phspd.annotation.recipes.survey import floor_of, gather_bursts, gatherer_of, survey
from phspd.fitting.evidence import Evidence
from phspd.fitting.folds import with_folds
from phspd.fitting.mannequin import Figure
from phspd.fitting.parameters import unpack
from phspd.fitting.problem import Problem
from phspd.fitting.solver import finish_poses, fit_poses
from phspd.fitting.views import skeleton_of

WINDOW_FRAMES = 256
MARGIN_FRAMES = 6
"""Fitted on each side of a window and thrown away, so that windows meet without a seam."""
Advance = Callable[[int], None]


def run_tuned(job: Job, checkpoints: Path, advance: Advance) -> Fit:
    if len(job.frames) <= WINDOW_FRAMES:
        figure, per_frame = _fit_at_once(job, advance)
    else:
        figure = with_folds(survey(job, gather_bursts(job)))
        kept = Checkpoints(checkpoints, job, figure.shape.cpu().numpy())
        per_frame = _fit_in_windows(job, figure, kept, advance)
    return Fit(figure.betas.cpu().numpy(), figure.clothing().cpu().numpy(), per_frame)


def _fit_at_once(job: Job, advance: Advance) -> tuple[Figure, Arrays]:
    """A short take is read only once, and a very short one is also fitted only once."""
    evidence, rig = Evidence.join(list(_gather(job, job.frames, advance))), job.take.rig
    surveyed = survey(job, evidence)
    figure = with_folds(surveyed)
    if len(surveyed.evidence) == len(evidence):
        problem = finish_poses(replace(surveyed, figure=figure))
    else:
        evidence = as_seen_by(job.take.rig, rig, evidence).to(job.device)
        problem = fit_poses(figure, evidence, floor_of(job), job.pool)
    advance(len(evidence))
    return figure, _results(job, problem)


def _fit_in_windows(job: Job, figure: Figure, kept: Checkpoints, advance: Advance) -> Arrays:
    starts = range(0, len(job.frames), WINDOW_FRAMES)
    missing = [start for start in starts if not kept.has(start)]
    advance(missing[0] if missing else len(job.frames))
    parts = []
    with closing(_read_ahead(_windows(job, missing, advance))) as windows:
        for start in starts:
            parts.append(kept.part(start, lambda: _fit_window(job, figure, *next(windows))))
            advance(len(parts[-1]["pose"]))
    return joined(parts)


def _gather(job: Job, frames: np.ndarray, advance: Advance) -> Iterator[Evidence]:
    for chunk in job.observer.observe(frames, job.new_source(), gatherer_of(job)):
        advance(len(chunk))
        yield chunk


def _windows(job: Job, starts: Sequence[int], advance: Advance) -> Iterator[tuple[Evidence, slice]]:
    """Each window with its margins, and its rows without them, from one pass over the take."""
    held: list[Evidence] = []
    first = max(starts[0] - MARGIN_FRAMES, 0)
    chunks = _gather(job, job.frames[first:], advance)
    for start in starts:
        stop = min(start + WINDOW_FRAMES + MARGIN_FRAMES, len(job.frames))
        while first + sum(map(len, held)) < stop:
            held.append(next(chunks))
        passed = max(start - MARGIN_FRAMES, 0) - first
        evidence, first = Evidence.join(held)[passed:], first + passed
        held = [evidence]
        yield evidence[: stop - first], slice(start - first, start - first + WINDOW_FRAMES)


def _read_ahead(
    windows: Iterator[tuple[Evidence, slice]],
) -> Generator[tuple[Evidence, slice], None, None]:
    """Tracking and solving each have serial parts, which leave a core for the other."""
    reader = ThreadPoolExecutor(1)
    try:
        coming = reader.submit(next, windows, None)
        while window := coming.result():
            coming = reader.submit(next, windows, None)
            yield window
    finally:
        # After an interruption, the reader ends as soon as the job's pool refuses it work.
        reader.shutdown(wait=False)


def _fit_window(job: Job, figure: Figure, evidence: Evidence, inner: slice) -> Arrays:
    problem = fit_poses(figure, evidence.to(job.device), floor_of(job), job.pool)
    return {name: values[inner] for name, values in _results(job, problem).items()}


def _results(job: Job, problem: Problem) -> Arrays:
    pose, transl = unpack(problem.parameters)
    joints = skeleton_of(problem.figure, problem.parameters).joints
    offsets = problem.offsets[:, : len(job.take.rig.of_kind("depth"))]
    tensors = {"pose": pose, "transl": transl, "joints": joints, "offsets": offsets}
    return {name: values.cpu().numpy() for name, values in tensors.items()} | measure_fit(problem)
