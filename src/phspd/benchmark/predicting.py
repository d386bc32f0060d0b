"""Running a method over a part of a dataset, to make a submission."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from phspd.benchmark.method import Method, Observation
from phspd.benchmark.runs import RUN_FILE, open_run
from phspd.benchmark.splits import select_part
from phspd.benchmark.submission import Header, Prediction
from phspd.benchmark.submission_writer import SubmissionWriter
from phspd.benchmark.tasks import Given, Part, Task, ViewName
from phspd.benchmark.views import usable_frames, view_of
from phspd.errors import PhspdError
from phspd.progress import progress
from phspd.storage.dataset.checksums import describe_file
from phspd.storage.dataset.reader import Dataset
from phspd.storage.dataset.records import digest_of
from phspd.storage.dataset.sample import Sample
from phspd.storage.frame_files import visible_names
from phspd.storage.normal_maps import box_slices

_READING_THREADS = 4


def predict_dataset(
    run: Path,
    dataset: Path,
    out: Path,
    *,
    part: Part = "test",
    name: str | None = None,
    options: Mapping[str, Any] | None = None,
    split: Path | None = None,
    body: Path | None = None,
    gpu: bool | None = None,
    show_progress: bool = False,
) -> int:
    """Write a submission, or finish an interrupted one, and return its number of frames.

    `name` is for the leaderboard, and `options` change the run's for this prediction.
    """
    method, record = open_run(run, options, body, gpu)
    frames = select_part(Dataset(dataset), part, split)
    usable = {task: usable_frames(frames, task, method.view) for task in method.tasks}
    tasks: tuple[Task, ...] = tuple(task for task, rows in usable.items() if rows.any())
    if not tasks:
        raise PhspdError(
            f"The {part} part of {dataset} has no frame with a {method.view} image and the truth "
            f"for {' or '.join(method.tasks)}. Choose another method, part or dataset."
        )
    frames = frames.subset(np.any(list(usable.values()), axis=0))
    header = Header(
        method=name or record.method,
        tasks=tasks,
        view=method.view,
        given=method.given,
        group_size=method.group_size,
        body_model="" if tasks == ("normals",) else record.body_model or method.run.body.identity,
        dataset=frames.fingerprint,
        trained_on=record.subjects if record.dataset == frames.fingerprint else (),
        details={"options": dict(method.run.options), "run": _digest_of_run(run, out)},
    )
    with (
        SubmissionWriter(out, header, resume=True) as writer,
        progress("Predicting", len(frames), show_progress) as advance,
    ):
        for count in _predict(method, frames, writer):
            advance(count)
    return len(frames)


def observe(sample: Sample, view: ViewName, given: tuple[Given, ...] = ()) -> Observation:
    stored = view_of(sample, view)
    truth: dict[str, Any] = {name: getattr(stored, name) for name in given if name != "joints2d"}
    if "joints2d" in given:
        label = sample.label
        truth["joints2d"] = None if label is None else stored.camera.project(label.joints)[0]
    if lacking := [n for n, value in {**truth, "image": stored.image}.items() if value is None]:
        raise PhspdError(
            f"Frame {sample.frame} of '{sample.take.name}' has no {lacking[0]} in its {view} "
            "view, which the method needs. Choose another method or dataset."
        )
    assert stored.image is not None
    return Observation(replace(stored.camera, T_camera_world=np.eye(4)), stored.image, **truth)


def image_groups(dataset: Dataset, size: int) -> list[list[int]]:
    """Rows of one take, far apart in time, in groups of `size` that together hold every row.

    Where a take does not divide evenly, some of its first frames serve again.
    """
    groups = []
    for rows in dataset.index.groupby("take", observed=True).indices.values():
        count = -(-len(rows) // size)
        groups += np.resize(rows, (size, count)).T.tolist()
    return groups


def _predict(method: Method, frames: Dataset, writer: SubmissionWriter) -> Iterator[int]:
    """Yields how many more frames are done."""
    keys = list(frames.index[["take", "frame"]].itertuples(index=False, name=None))
    waiting = {row for row, key in enumerate(keys) if key not in writer.done}
    yield len(keys) - len(waiting)
    if method.group_size > 1:
        batches = [g for g in image_groups(frames, method.group_size) if waiting.intersection(g)]
    else:
        rows, size = sorted(waiting), method.batch_size
        batches = [rows[start : start + size] for start in range(0, len(rows), size)]
    with ThreadPoolExecutor(_READING_THREADS) as pool:
        for batch in batches:
            samples = [frames[row] for row in batch]
            seen = list(pool.map(lambda s: observe(s, method.view, method.given), samples))
            predictions = list(method.predict(seen))
            if len(predictions) != len(batch):
                raise PhspdError(
                    f"The method gave {len(predictions)} predictions for {len(batch)} images. "
                    "It must give one for each."
                )
            for row, sample, prediction in zip(batch, samples, predictions, strict=True):
                if keys[row] not in writer.done:
                    writer.add(
                        sample.take.name, sample.frame, _trimmed(prediction, sample, method.view)
                    )
                    yield 1


def _trimmed(prediction: Prediction, sample: Sample, view: ViewName) -> Prediction:
    """Normals far from the person are never scored, and would be most of a submission's size."""
    box = view_of(sample, view).box
    if prediction.normals is None or box is None:
        return prediction
    whole = np.asarray(prediction.normals)
    normals = np.zeros(whole.shape, np.float32)
    normals[box_slices(box)] = whole[box_slices(box)]
    return replace(prediction, normals=normals)


def _digest_of_run(run: Path, out: Path) -> str:
    """So that predictions of other weights are never taken for finished work."""
    if not (run / RUN_FILE).is_file():
        return ""
    folders = [run, *(run / name for name in visible_names(run) if (run / name).is_dir())]
    files = [f / n for f in folders if f.resolve() != out.resolve() for n in visible_names(f)]
    return digest_of([describe_file(file) for file in sorted(files) if file.is_file()])[:16]
