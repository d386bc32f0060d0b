"""From each frame's errors to a task's figures, intervals, breakdowns and worst cases."""

import hashlib
from typing import NamedTuple

import numpy as np
import pandas as pd

from phspd.benchmark.result import Breakdown, TaskResult, WorstCase
from phspd.benchmark.scoring.pairing import Errors
from phspd.benchmark.scoring.statistics import cluster_values, interval, pooled, time_blocks
from phspd.benchmark.splits import subject_name
from phspd.benchmark.tasks import METRICS, Task, ranked_metric
from phspd.errors import PhspdError
from phspd.storage.dataset.reader import Dataset
from phspd.storage.images import encode_image

WORST_CASES = 4


class Summary(NamedTuple):
    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float] | None]
    task: TaskResult


def summarise(task: Task, frames: Dataset, errors: Errors) -> Summary:
    table = pd.DataFrame(errors.by_frame).join(frames.index[["take", "group", "frame"]])
    table = table.astype({"take": str, "group": str})
    if errors.has_truth is not None:
        table = table[errors.has_truth]
    if len(broken := table[~np.isfinite(table[list(errors.by_frame)]).all(axis=1)]):
        raise PhspdError(
            f"The {task} of frame {broken['frame'].iloc[0]} of '{broken['take'].iloc[0]}' is too "
            "extreme to be measured. Check the prediction's units."
        )
    if table.empty:
        raise PhspdError(f"The truth for {task} is empty in {frames.path}. Score other --tasks.")
    subjects = table["take"].map({name: subject_name(take) for name, take in frames.takes.items()})
    # A person's girths are the same in all their takes.
    units = subjects if task == "girths" else table["take"]
    if task != "girths" and units.nunique() == 1:
        units = units + [f" part {block}" for block in time_blocks(len(units))]
    clusters = _breakdown(task, table, units)
    metrics, intervals = {}, {}
    for name, metric in METRICS[task].items():
        values, counts = cluster_arrays(clusters, name)
        metrics[name] = pooled(metric, values, counts)
        intervals[name] = interval(metric, values, counts)
    by_subject, by_group = (_breakdown(task, table, keys) for keys in (subjects, table["group"]))
    data, worst = _digest(frames.fingerprint, table), _worst(task, table, errors)
    result = TaskResult(len(table), data, by_subject, by_group, clusters, worst)
    return Summary(metrics, intervals, result)


def cluster_arrays(clusters: dict[str, Breakdown], metric: str) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's value and number of frames, in the order of their names."""
    parts = [clusters[name] for name in sorted(clusters)]
    return np.array([p.metrics[metric] for p in parts]), np.array([p.frames for p in parts])


def _breakdown(task: Task, table: pd.DataFrame, keys: pd.Series) -> dict[str, Breakdown]:
    numbers, names = pd.factorize(keys, sort=True)
    values = {n: cluster_values(m, table[n].to_numpy(), numbers) for n, m in METRICS[task].items()}
    return {
        name: Breakdown(int(count), {n: float(each[0][place]) for n, each in values.items()})
        for place, (name, count) in enumerate(zip(names, np.bincount(numbers), strict=True))
    }


def _digest(fingerprint: str, table: pd.DataFrame) -> str:
    keys = "\n".join(table["take"] + "\0" + table["frame"].astype(str))
    return hashlib.sha256(f"{fingerprint}\n{keys}".encode()).hexdigest()[:32]


def _worst(task: Task, table: pd.DataFrame, errors: Errors) -> list[WorstCase]:
    """One from each take, since neighbouring frames fail alike."""
    metric = ranked_metric(task)
    rows = table.sort_values(metric, ascending=False, kind="stable").drop_duplicates("take")
    cases = []
    for place, take, frame, value in rows[["take", "frame", metric]][:WORST_CASES].itertuples():
        picture = b"" if errors.draw is None else encode_image(errors.draw(place), ".png")
        cases.append(WorstCase(take, int(frame), float(value), picture))
    return cases
