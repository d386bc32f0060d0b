"""The poster's table: each girth's RMSE by the size of the group and the way it is combined."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from phspd.benchmark.group_shape.combination import GROUP_SIZES, RULES, combine
from phspd.benchmark.group_shape.grouping import UncertainMethod, opinions_of, predict_each
from phspd.benchmark.group_shape.measurements import LEVEL, measure_shape
from phspd.benchmark.group_shape.occlusion import occlude, random_occluders
from phspd.benchmark.group_shape.subjects import Subject
from phspd.benchmark.method import Method
from phspd.benchmark.tasks import GIRTHS, MEASURES
from phspd.errors import PhspdError
from phspd.text import align_columns

REPEATED = f"1 x {GROUP_SIZES[-1]}"
"""The group that is one image over and over."""
_HEIGHT = MEASURES.index("height")


class GroupScore(NamedTuple):
    group: str
    rule: str
    people: int
    rmse_cm: dict[str, float | None]
    """Of each of `MEASURES`, and of the six `girths` together. None where nobody has a tape."""
    coverage: float | None
    """The share of girths that lie in their interval."""


def score_groups(
    method: Method, subjects: Iterable[Subject], occlusion: bool = False, known_height: bool = False
) -> list[GroupScore]:
    """Every person counts the same. `occlusion` hides parts of half of the images."""
    rules = RULES if isinstance(method, UncertainMethod) else RULES[:1]
    correction = method.correction if isinstance(method, UncertainMethod) else None
    outcomes, rng = defaultdict(list), np.random.default_rng(0)
    for name, images, truth in subjects:
        if known_height and np.isnan(truth[_HEIGHT]):
            raise PhspdError(f"The height of '{name}' is not known. Add it to the tapes.")
        if occlusion and any(image.mask is None for image in images):
            raise PhspdError(f"The images of '{name}' lack masks. Score them without --occlusion.")
        if occlusion:
            images = [occlude(image, random_occluders(rng), rng) for image in images]
        opinions = opinions_of(method, predict_each(method, images))
        for group, rows in _groups(len(images)):
            for rule in rules:
                shape = combine(opinions.only(rows), rule, correction)
                height = truth[_HEIGHT] if known_height else None
                _, metres, margins = measure_shape(method.run.body, shape, height)
                outcomes[group, rule].append((name, np.abs(metres - truth), margins))
    order = [*map(str, GROUP_SIZES), REPEATED]
    keys = [(group, rule) for group in order for rule in rules if (group, rule) in outcomes]
    return [_summary(*key, *zip(*outcomes[key], strict=True)) for key in keys]


def score_lines(scores: Sequence[GroupScore]) -> list[str]:
    def text(value: float | None, form: str) -> str:
        return "-" if value is None else format(value, form)

    rows = [["Group", "Rule", "People", *map(str.title, scores[0].rmse_cm), f"In {LEVEL:.0%}"]]
    for group, rule, people, errors, coverage in scores:
        figures = [text(value, ".2f") for value in errors.values()]
        rows.append([group, rule, str(people), *figures, text(coverage, ".1%")])
    return ["RMSE (cm)", *align_columns(rows)]


def _groups(count: int) -> Iterator[tuple[str, np.ndarray]]:
    """Groups share no image, and those of one are far apart."""
    for size in GROUP_SIZES:
        for rows in np.arange(count - count % size).reshape(size, count // size).T:
            yield str(size), rows
    for row in range(count):
        yield REPEATED, np.full(GROUP_SIZES[-1], row)


def _summary(
    group: str, rule: str, names: Sequence[str], errors: Sequence, margins: Sequence
) -> GroupScore:
    def by_measure(values: np.ndarray) -> Mapping[str, float]:
        means = pd.DataFrame(values, columns=MEASURES).groupby(np.array(names)).mean().mean()
        return {**means, "girths": means[list(GIRTHS)].mean()}

    misses, coverage = np.array(errors), None
    rmse = {name: _known(100 * square**0.5) for name, square in by_measure(misses**2).items()}
    if margins[0] is not None:
        inside = np.where(np.isnan(misses), np.nan, misses <= np.array(margins))
        coverage = _known(by_measure(inside)["girths"])
    return GroupScore(group, rule, len(set(names)), rmse, coverage)


def _known(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
