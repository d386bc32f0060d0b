"""The schedules that fit a person's shape, and their poses through a run of frames."""

from concurrent.futures import Executor
from dataclasses import replace

import torch
from torch import Tensor

from phspd.fitting.assessment import Assessment
from phspd.fitting.evidence import Evidence
from phspd.fitting.first_guess import first_guess
from phspd.fitting.mannequin import Figure
from phspd.fitting.problem import Problem, Step
from phspd.fitting.recovery import recover
from phspd.fitting.skirts import allow_for_skirt
from phspd.fitting.timeline import Timeline

_FUSED_ERROR_M = 0.02
_FAILED_MISFIT = 1.6
_GUESSED_SHARE = 0.5
_NEAR_FRAMES = 4
_TO_KEYPOINTS = tuple(Step(0, keypoint_scale=scale, iterations=6) for scale in (10.0, 4.0))
_TO_POINTS = (Step(0.25, 0.07, 3.0), Step(0.25, 0.04, 3.0), Step(0.5, 0.025))
_POLISH = (Step(0.5, 0.02, stretch=1.3), Step(stretch=1.3))


def fit_poses(figure: Figure, evidence: Evidence, floor: Tensor | None, pool: Executor) -> Problem:
    problem = _start(figure, evidence, floor, pool, free_shape=False)
    for step in _TO_POINTS:
        problem.step(step)
    recover(problem)
    for step in _POLISH:
        problem.step(step)
    return problem


def finish_poses(problem: Problem) -> Problem:
    """For frames that gave the shape, and so need only to settle into the finished figure."""
    for step in _POLISH:
        problem.step(step)
    return problem


def fit_shape(figure: Figure, evidence: Evidence, floor: Tensor | None, pool: Executor) -> Problem:
    def rough_fit(start: Figure) -> Problem:
        problem = _start(start, evidence, floor, pool, free_shape=True)
        for step in _TO_POINTS:
            problem.step(replace(step, free_shape=True))
        return problem

    problem = rough_fit(figure)
    if skirted := allow_for_skirt(problem.figure):
        problem = rough_fit(skirted.average())
    recover(problem)
    _ignore_failures(problem)
    refit_shape(problem)
    return problem


def _ignore_failures(problem: Problem) -> None:
    """A frame that is still wrong would bend the shape, and so spoil every other frame."""
    misfit = Assessment(problem, 0.5).misfit.sum(1)
    problem.failed = misfit > _FAILED_MISFIT * misfit.quantile(0.4)


def refit_shape(problem: Problem) -> None:
    for step in _POLISH:
        problem.step(replace(step, free_shape=True))


def _without_guesses(evidence: Evidence) -> Evidence:
    """A keypoint much less sure than in the frames around is hidden, and they know better."""
    confidence = evidence.fused_confidence
    around = torch.nn.functional.max_pool1d(confidence.T, 2 * _NEAR_FRAMES + 1, 1, _NEAR_FRAMES).T
    guessed = (confidence > 0) & (confidence < _GUESSED_SHARE * around)
    return replace(
        evidence,
        fused_confidence=confidence * ~guessed,
        keypoint_axes=evidence.keypoint_axes * ~guessed[:, None, :, None, None],
    )


def _start(
    figure: Figure, evidence: Evidence, floor: Tensor | None, pool: Executor, free_shape: bool
) -> Problem:
    """Fit the fused keypoints alone, as if one view had seen them at the label's time."""
    evidence = _without_guesses(evidence)
    keypoints, confidence = evidence.fused_keypoints, evidence.fused_confidence
    axes = torch.diag_embed((confidence / _FUSED_ERROR_M)[..., None].expand_as(keypoints))
    in_step = torch.zeros_like(evidence.offsets[:, :1])
    fused = replace(
        evidence,
        offsets=in_step,
        offset_spreads=in_step,
        keypoints=keypoints[:, None],
        keypoint_axes=axes[:, None],
    )
    timeline = Timeline.of(evidence.times.cpu().numpy(), keypoints.device)
    guess = first_guess(keypoints, confidence, figure.rest_keypoints, figure.rest_joints[0])
    problem = Problem(fused, timeline, figure, guess, in_step, floor, pool)
    for step in _TO_KEYPOINTS:
        problem.step(replace(step, free_shape=free_shape))
    return replace(problem, evidence=evidence, offsets=evidence.offsets)
