"""A scored submission, as `phspd score` writes it and `phspd leaderboard` reads it."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from phspd.benchmark.tasks import METRICS, Given, Part, Task, ViewName
from phspd.benchmark.versioned import read_versioned
from phspd.errors import PhspdError
from phspd.files import write_bytes
from phspd.storage.dataset.records import record_bytes

RESULT_VERSION = 1
MAX_RESULT_BYTES = 32 << 20
Value = Annotated[float, Meta(ge=0, le=1e30)]


class Breakdown(Struct, frozen=True):
    frames: Annotated[int, Meta(ge=1, le=10**12)]
    metrics: dict[str, Value]


class WorstCase(Struct, frozen=True):
    take: str
    frame: int
    value: Value
    """Of the metric that the task is ranked by."""
    picture: bytes = b""
    """A PNG of the truth and the prediction, in base64. It never shows a camera's image."""


class TaskResult(Struct, frozen=True):
    frames: int
    data: str
    """A hash of the dataset's fingerprint and the frames scored. Equal ones can be ranked."""
    by_subject: dict[str, Breakdown]
    by_group: dict[str, Breakdown]
    clusters: Annotated[dict[str, Breakdown], Meta(min_length=1)]
    """The independent units behind intervals and tests: takes, or for girths subjects."""
    worst: list[WorstCase]


class Result(Struct, frozen=True):
    version: int
    method: str
    dataset: str
    fingerprint: str
    part: Part
    view: ViewName
    given: tuple[Given, ...]
    group_size: int
    metrics: dict[str, Value]
    """Of all tasks."""
    intervals: dict[str, tuple[Value, Value] | None]
    """95% confidence; None where there is only one cluster."""
    messages: list[str]
    tasks: dict[Task, TaskResult]


def write_result(path: Path, result: Result) -> None:
    require_result_path(path)
    write_bytes(path, record_bytes(result))


def require_result_path(path: Path) -> None:
    """A result may replace an earlier one, and no other file."""
    if path.suffix.lower() != ".json" or (path.exists() and not _is_result(path)):
        raise PhspdError(
            f"{path} is neither a new .json file nor an earlier result. Give a name such as "
            "results/my-method.json."
        )


def read_result(path: Path) -> Result:
    result = read_versioned(path, Result, RESULT_VERSION, MAX_RESULT_BYTES)
    for task, scored in result.tasks.items():
        parts = (*scored.by_subject.values(), *scored.by_group.values(), *scored.clusters.values())
        stated = [set(result.metrics), set(result.intervals), *(set(p.metrics) for p in parts)]
        if not all(names.issuperset(METRICS[task]) for names in stated):
            raise PhspdError(f"{path} lacks some metrics of {task}. Score the submission again.")
    return result


def _is_result(path: Path) -> bool:
    try:
        read_result(path)
    except PhspdError:
        return False
    return True
