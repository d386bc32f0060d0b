"""The first pass: a few short bursts of frames give the subject's shape and clothes."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from phspd.annotation.evidence.gathering import Gatherer
from phspd.annotation.job import Job, open_job
from phspd.annotation.recipes.rig_check import correct_rig
from phspd.annotation.settings import AnnotationSettings
from phspd.errors import PhspdError
from phspd.fitting.evidence import Evidence
from phspd.fitting.mannequin import mannequin_of
from phspd.fitting.problem import Problem
from phspd.fitting.solver import fit_shape, refit_shape
from phspd.storage.take import Take

BURST_FRAMES = 3
"""Enough to tell how the body is moving when each view sees it."""
_FEWEST_BURSTS, _MOST_BURSTS, _FRAMES_PER_BURST = 8, 12, 40
_POINTS_PER_FRAME = 1200
_POINTS_PER_TAKE = 12_000
"""A take of very few frames gets more points from each."""


def gatherer_of(job: Job) -> Gatherer:
    per_frame = max(_POINTS_PER_FRAME, _POINTS_PER_TAKE // len(job.frames))
    return Gatherer(job.take, max(256, per_frame // len(job.take.rig.of_kind("depth"))))


def floor_of(job: Job) -> Tensor | None:
    floor = job.observer.floor
    return None if floor is None else torch.tensor([*floor.up, floor.height]).float().to(job.device)


def burst_rows(candidates: np.ndarray) -> np.ndarray:
    """(bursts, BURST_FRAMES) of `candidates`, spread evenly; one row of all if there are few."""
    bursts = int(np.clip(len(candidates) // _FRAMES_PER_BURST, _FEWEST_BURSTS, _MOST_BURSTS))
    if len(candidates) <= 1.5 * bursts * BURST_FRAMES:
        return candidates[None]
    starts = np.linspace(0, len(candidates) - BURST_FRAMES, bursts).round().astype(int)
    return candidates[starts[:, None] + np.arange(BURST_FRAMES)]


def gather_bursts(job: Job) -> Evidence:
    """From all over a long take; if they miss the subject, from the first frames that show them."""
    gather, source = gatherer_of(job), job.new_source()
    bursts = burst_rows(job.frames)
    evidence = Evidence.join(list(job.observer.observe(bursts.ravel(), source, gather)))
    if shows_person(evidence).sum() >= 3 * BURST_FRAMES:
        return evidence
    found: list[Evidence] = []
    for chunk in job.observer.observe(job.frames, job.new_source(), gather):
        if shows_person(chunk).any():
            found.append(chunk)
        if sum(map(len, found)) >= bursts.size:
            break
    return Evidence.join(found) if found else evidence


def shows_person(evidence: Evidence) -> Tensor:
    located = (evidence.fused_confidence > 0).sum(1) >= 6
    return located & evidence.point_weights[..., 0].any(1)


def survey(job: Job, evidence: Evidence) -> Problem:
    """Fit shape, garments and poses together on bursts of the frames that show the subject.

    This may correct `job.take.rig`.
    """
    rows = np.flatnonzero(shows_person(evidence).numpy())
    if not len(rows):
        raise PhspdError(
            f"Nobody was found in the depth images of {job.take.path}. Check that it is the right "
            "take, that --frames covers the action, and that the rig is that of this day."
        )
    if len(rows) > _MOST_BURSTS * BURST_FRAMES or len(evidence) == len(job.frames):
        rows = burst_rows(rows).ravel()
    mannequin = mannequin_of(job.body, job.device)
    if job.settings.betas is not None:
        mannequin = mannequin.of_known_person(torch.tensor(job.settings.betas, device=job.device))
    chosen = evidence[torch.from_numpy(rows)].to(job.device)
    problem = fit_shape(mannequin.average(), chosen, floor_of(job), job.pool)
    correct_rig(job, problem)
    refit_shape(problem)
    return problem


def subject_shape(take: Take, settings: AnnotationSettings, cache: Path) -> np.ndarray:
    """The subject's betas from a survey alone, leaving the take as it was."""
    rig = take.rig
    try:
        with open_job(take, settings, cache) as job:
            return survey(job, gather_bursts(job)).figure.betas.cpu().numpy()
    finally:
        take.rig = rig
