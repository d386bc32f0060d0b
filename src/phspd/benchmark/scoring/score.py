"""Scoring a submission on a part of a dataset."""

from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np

from phspd.benchmark.result import RESULT_VERSION, Result
from phspd.benchmark.scoring.bodies import score_girths, score_pose, score_shape
from phspd.benchmark.scoring.normals import score_normals
from phspd.benchmark.scoring.pairing import Errors, Pairing
from phspd.benchmark.scoring.summary import summarise
from phspd.benchmark.splits import select_part, subject_name
from phspd.benchmark.submission import SUBMISSION_FILE, Submission
from phspd.benchmark.tasks import METRICS, Part, Task
from phspd.benchmark.views import usable_frames
from phspd.errors import PhspdError
from phspd.storage.dataset.reader import Dataset


def score_submission(
    dataset: Path,
    submission: Path,
    *,
    part: Part = "test",
    tasks: Collection[str] | None = None,
    split: Path | None = None,
    body: Path | None = None,
    show_progress: bool = False,
) -> Result:
    """Of the submission's tasks, or of those among them in `tasks`."""
    whole, submitted = Dataset(dataset), Submission(submission)
    frames = select_part(whole, part, split)
    header = submitted.header
    _require_same_data(frames, submitted, part)
    _require_same_body(frames, submitted)
    _require_no_duplicates(submitted)
    pairings = []
    for task in _chosen_tasks(submitted, tasks):
        if not (usable := usable_frames(frames, task, header.view)).any():
            raise PhspdError(
                f"The {part} part of {dataset} has no frame with a {header.view} image and the "
                f"truth for {task}. Check the split, or score other --tasks."
            )
        pairings.append(Pairing(task, frames.subset(usable), submitted, body, show_progress))

    metrics: dict[str, float] = {}
    intervals: dict[str, tuple[float, float] | None] = {}
    messages, scored = [], {}
    for pairing in pairings:
        errors = _scorer(pairing.task)(pairing)
        summary = summarise(pairing.task, pairing.frames, errors)
        metrics |= summary.metrics
        intervals |= summary.intervals
        messages += [message for message in errors.messages if message not in messages]
        scored[pairing.task] = summary.task
    if unused := (~submitted.index["take"].isin(set(frames.index["take"]))).sum():
        messages.append(f"{unused} predictions are not of the {part} part, and were ignored.")
    return Result(
        version=RESULT_VERSION,
        method=header.method,
        dataset=frames.manifest.about.name,
        fingerprint=frames.fingerprint,
        part=part,
        view=header.view,
        given=header.given,
        group_size=header.group_size,
        metrics=metrics,
        intervals=intervals,
        messages=messages,
        tasks=scored,
    )


def _scorer(task: Task) -> Callable[[Pairing], Errors]:
    if task == "surface":
        # Importing numba would double the time that the other tasks take to start.
        from phspd.benchmark.scoring.surface import score_surface

        return score_surface
    scorers = {"pose": score_pose, "shape": score_shape, "girths": score_girths}
    return scorers.get(task, score_normals)


def _chosen_tasks(submission: Submission, tasks: Collection[str] | None) -> list[Task]:
    offered = [task for task in METRICS if task in submission.header.tasks]
    if tasks is None:
        return offered
    if not tasks or not set(tasks) <= set(offered):
        raise PhspdError(
            f"{submission.path} cannot be scored on '{','.join(tasks)}'. Choose from its tasks: "
            f"{', '.join(offered)}."
        )
    return [task for task in offered if task in tasks]


def _require_same_data(frames: Dataset, submission: Submission, part: Part) -> None:
    header = submission.header
    if header.dataset not in ("", frames.fingerprint):
        raise PhspdError(
            f"{submission.path} predicts the dataset {header.dataset}, and {frames.path} is "
            f"{frames.fingerprint}. Give that dataset, or predict this one."
        )
    subjects = {subject_name(frames.takes[take]) for take in set(frames.index["take"])}
    if part == "test" and (met := sorted(subjects.intersection(header.trained_on))):
        raise PhspdError(
            f"The method of {submission.path} was trained or validated on {', '.join(met)}, who "
            "would be tested. Give the --split that it was trained with."
        )


def _require_same_body(frames: Dataset, submission: Submission) -> None:
    """Only betas are bound to a body: joints and meshes can come from any."""
    if "betas" not in submission.columns:
        return
    stated = submission.header.body_model
    models = {frames.takes[take].body_model for take in set(frames.index["take"])} - {""}
    if models - {stated}:
        raise PhspdError(
            f"{submission.path} has parameters of the body model '{stated}', and {frames.path} is "
            f"labelled with {' and '.join(sorted(models))}. Predict with that body and name it as "
            f"body_model in {SUBMISSION_FILE}, or submit joints and meshes without parameters."
        )


def _require_no_duplicates(submission: Submission) -> None:
    if len(repeated := np.flatnonzero(submission.index.duplicated())):
        raise PhspdError(
            f"{submission.path} has {submission.describe(repeated[0])} more than once "
            f"({len(repeated)} duplicates in all). Keep one prediction for each frame."
        )
