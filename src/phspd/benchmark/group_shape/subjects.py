"""People of known girth: those of a dataset, or those that a lab photographed and taped."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from phspd.annotation.building.subjects import subject_key
from phspd.benchmark.group_shape.measurements import sizes_of
from phspd.benchmark.group_shape.measuring import read_photos
from phspd.benchmark.group_shape.tapes import read_tapes
from phspd.benchmark.method import Method, Observation
from phspd.benchmark.predicting import observe
from phspd.benchmark.runs import RunRecord
from phspd.benchmark.splits import subject_name
from phspd.benchmark.tasks import MEASURES
from phspd.benchmark.views import usable_frames, view_of
from phspd.errors import PhspdError
from phspd.progress import progress
from phspd.storage.dataset.reader import Dataset
from phspd.storage.frame_files import visible_names

MOST_IMAGES_OF_TAKE = 32


class Subject(NamedTuple):
    name: str
    """Several may share it: each take of a person is a set of images of its own."""
    images: list[Observation]
    truth: np.ndarray
    """`MEASURES` in metres, NaN where unknown."""


def dataset_subjects(
    method: Method, frames: Dataset, tapes: Path | None = None, show_progress: bool = False
) -> Iterator[Subject]:
    """The truth is the tapes', else what each take states, else that of its labelled body."""
    frames = frames.subset(usable_frames(frames, "girths", method.view))
    if not len(frames):
        raise PhspdError(
            f"That part of {frames.path} has no labelled frame with a {method.view} image. "
            "Choose another part or method."
        )
    takes, taped = frames.index.groupby("take", observed=True).indices, tapes and read_tapes(tapes)
    people = {subject_name(take): take.subject for take in frames.takes.values()}
    with progress("Scoring", len(takes), show_progress) as advance:
        for rows in takes.values():
            samples = [frames[row] for row in rows[:: -(-len(rows) // MOST_IMAGES_OF_TAKE)]]
            take, label = samples[0].take, samples[0].label
            name = subject_name(take)
            if tapes and taped:
                is_unique = list(people.values()).count(take.subject) == 1
                truth = _taped(tapes, taped, [name, take.subject] if is_unique else [name])
            elif stated := take.details.get("girths"):
                truth = np.array([stated[measure] for measure in MEASURES])
            elif label is None or take.body_model != method.run.body.identity:
                raise PhspdError(f"'{take.name}' is labelled with another body. Give --tapes.")
            else:
                truth = sizes_of(method.run.body, label.betas)
            has_masks = all(view_of(each, method.view).mask is not None for each in samples)
            given = tuple({*method.given, "mask"}) if has_masks else method.given
            yield Subject(name, [observe(each, method.view, given) for each in samples], truth)
            advance(1)


def require_unseen(record: RunRecord, frames: Dataset) -> None:
    names = {subject_name(frames.takes[take]) for take in set(frames.index["take"])}
    if record.dataset == frames.fingerprint and (met := sorted(names & set(record.subjects))):
        raise PhspdError(f"The run has met {', '.join(met)}. Give the --split it was trained with.")


def photographed_subjects(
    method: Method, folder: Path, tapes: Path, show_progress: bool = False
) -> Iterator[Subject]:
    """`folder` holds a folder of photographs for each person, named as in the tapes."""
    names = [name for name in sorted(visible_names(folder)) if (folder / name).is_dir()]
    if not names:
        raise PhspdError(
            f"{folder} is neither a dataset nor a folder with a folder for each person."
        )
    taped = read_tapes(tapes)
    truths = [_taped(tapes, taped, [name]) for name in names]
    with progress("Scoring", len(names), show_progress) as advance:
        for name, truth in zip(names, truths, strict=True):
            yield Subject(name, list(read_photos(method, [folder / name]).values()), truth)
            advance(1)


def _taped(path: Path, taped: Mapping[str, np.ndarray], spellings: list[str]) -> np.ndarray:
    for key in map(subject_key, spellings):
        if key in taped:
            return taped[key]
    raise PhspdError(f"{path} has no subject '{spellings[0]}'. Add a row under that name.")
