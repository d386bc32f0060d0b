"""Tape measurements of an uncertain shape."""

from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from phspd.benchmark.group_shape.combination import Shape
from phspd.benchmark.tasks import MEASURES
from phspd.body.girths import measure_body
from phspd.body.model import Body

LEVEL = 0.9
"""The chance that an interval holds the truth."""
_TAPE_M = 0.005
"""The deviation of a tape or a stated height about the body's own size."""
_HEIGHT = MEASURES.index("height")


class Measurements(NamedTuple):
    shape: Shape
    metres: np.ndarray
    """In the order of `MEASURES`."""
    margins: np.ndarray | None
    """Half of each interval; None for a shape without a covariance."""


def measure_shape(body: Body, shape: Shape, height: float | None = None) -> Measurements:
    """A known `height` settles the scale, which no uncalibrated picture shows."""
    betas, covariance = shape
    metres = sizes_of(body, betas)
    if covariance is None:
        return Measurements(shape, metres * (height / metres[_HEIGHT] if height else 1), None)
    slopes = size_slopes(body, len(betas))
    if height is not None:
        with_height = covariance @ slopes[_HEIGHT]
        gain = with_height / (slopes[_HEIGHT] @ with_height + _TAPE_M**2)
        betas = betas + gain * (height - metres[_HEIGHT])
        covariance, metres = covariance - np.outer(gain, with_height), sizes_of(body, betas)
        metres[_HEIGHT] = height
    deviations = np.sqrt((slopes @ covariance * slopes).sum(axis=1) + _TAPE_M**2)
    margins = NormalDist().inv_cdf((1 + LEVEL) / 2) * deviations
    return Measurements(Shape(betas, covariance), metres, margins)


def sizes_of(body: Body, betas: np.ndarray) -> np.ndarray:
    """`MEASURES` in metres."""
    return np.array(_sizes(body, tuple(np.trim_zeros(betas.round(4), "b").tolist())))


@lru_cache(maxsize=256)
def _sizes(body: Body, betas: tuple[float, ...]) -> list[float]:
    sizes = measure_body(body, np.array(betas or (0.0,)))
    return [sizes[name] for name in MEASURES]


@lru_cache(maxsize=8)
def size_slopes(body: Body, count: int) -> np.ndarray:
    """(7, count) metres for each beta. Girths are close to linear in them."""
    return np.transpose([sizes_of(body, e) - sizes_of(body, -e) for e in np.eye(count)]) / 2
