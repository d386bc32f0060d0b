"""Scores as lines for the terminal."""

from collections.abc import Mapping

from phspd.benchmark.tasks import METRICS, Task
from phspd.text import align_columns


def metric_lines(
    task: Task, values: Mapping[str, float], intervals: Mapping[str, tuple[float, float] | None]
) -> list[str]:
    rows = []
    for name, metric in METRICS[task].items():
        ends = intervals[name]
        span = "" if ends is None else f"95%: {metric.text(ends[0])} to {metric.text(ends[1])}"
        rows.append(("", metric.title, metric.text(values[name]).rjust(8), span))
    return align_columns(rows)
