"""Results grouped by the data that they were scored on, ranked, and tested against each other."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from phspd.benchmark.result import Result, TaskResult
from phspd.benchmark.scoring.statistics import CONFIDENCE, holm, paired_p_values
from phspd.benchmark.scoring.summary import cluster_arrays
from phspd.benchmark.tasks import METRICS, Metric, Task, ranked_metric


@dataclass(frozen=True)
class Entry:
    label: str
    """The method, and its file if another on the board has its name."""
    result: Result
    scored: TaskResult
    rank: int
    beats: list[int]
    """The ranks of the entries that are significantly worse."""

    @property
    def inputs(self) -> str:
        result = self.result
        images = result.view if result.group_size == 1 else f"{result.group_size} × {result.view}"
        return " + ".join([images, *(f"true {name}" for name in result.given)])


@dataclass(frozen=True)
class Board:
    """One task on one set of frames."""

    task: Task
    entries: list[Entry]

    @property
    def metrics(self) -> dict[str, Metric]:
        return METRICS[self.task]

    @property
    def ranked_by(self) -> str:
        return ranked_metric(self.task)

    @property
    def title(self) -> str:
        result = self.entries[0].result
        return f"{self.task.title()}: {result.dataset}, {result.part} part"

    @property
    def data(self) -> str:
        result, scored = self.entries[0].result, self.entries[0].scored
        return (
            f"{scored.frames:,} frames; dataset {result.fingerprint[:12]}, "
            f"frames {scored.data[:12]}."
        )


def rank_results(results: Mapping[str, Result]) -> list[Board]:
    """`results` are by the names of their files."""
    groups: dict[tuple[Task, str, tuple[str, ...]], dict[str, Result]] = defaultdict(dict)
    for name, result in results.items():
        for task, scored in result.tasks.items():
            groups[task, scored.data, tuple(sorted(scored.clusters))][name] = result
    boards = [_board(task, members) for (task, *_), members in groups.items()]
    order = list(METRICS)
    return sorted(boards, key=lambda b: (order.index(b.task), -len(b.entries), b.title, b.data))


def _board(task: Task, results: dict[str, Result]) -> Board:
    metric = ranked_metric(task)
    names = sorted(results, key=lambda name: (results[name].metrics[metric], name))
    ordered = [results[name] for name in names]
    values = [result.metrics[metric] for result in ordered]
    ranks = [values.index(value) + 1 for value in values]

    clusters = [cluster_arrays(result.tasks[task].clusters, metric) for result in ordered]
    pairs, by_cluster = combinations(range(len(names)), 2), np.array([c[0] for c in clusters])
    tests = paired_p_values(METRICS[task][metric], by_cluster, clusters[0][1])
    beats: list[set[int]] = [set() for _ in names]
    for (better, worse), p_value in zip(pairs, holm(tests), strict=True):
        if p_value < 1 - CONFIDENCE:
            beats[better].add(ranks[worse])

    uses = Counter(result.method for result in ordered)
    entries = []
    for name, result, rank, beaten in zip(names, ordered, ranks, beats, strict=True):
        label = result.method if uses[result.method] == 1 else f"{result.method} ({name})"
        entries.append(Entry(label, result, result.tasks[task], rank, sorted(beaten)))
    return Board(task, entries)
