"""Scores as lines for the terminal."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from phspd.benchmark.tasks import METRICS, Task, ranked_metric
from phspd.text import align_columns

if TYPE_CHECKING:
    from phspd.benchmark.result import Result


def metric_lines(
    task: Task, values: Mapping[str, float], intervals: Mapping[str, tuple[float, float] | None]
) -> list[str]:
    rows = []
    for name, metric in METRICS[task].items():
        ends = intervals[name]
        span = "" if ends is None else f"95%: {metric.text(ends[0])} to {metric.text(ends[1])}"
        rows.append(("", metric.title, metric.text(values[name]).rjust(8), span))
    return align_columns(rows)


def result_lines(result: "Result") -> list[str]:
    lines = [f"{result.method} on the {result.part} part of {result.dataset}"]
    lines.append(f"Fingerprint {result.fingerprint}")
    for task, scored in result.tasks.items():
        lines += ["", f"{task.title()}: {scored.frames} frames"]
        lines += metric_lines(task, result.metrics, result.intervals)
        name = ranked_metric(task)
        metric, rows = METRICS[task][name], []
        for heading, parts in (("subject", scored.by_subject), ("group", scored.by_group)):
            for place, (key, part) in enumerate(parts.items() if len(parts) > 1 else ()):
                title = "" if place else f"{metric.title} by {heading}"
                rows.append(("", title, key, metric.text(part.metrics[name]).rjust(8)))
        lines += align_columns(rows)
    return lines
