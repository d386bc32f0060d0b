"""Means with confidence intervals, over frames that come in correlated clusters."""

import math

import numpy as np
from scipy.special import stdtr, stdtrit

from phspd.benchmark.tasks import Metric

CONFIDENCE = 0.95
MOST_BLOCKS, FEWEST_BLOCK_FRAMES = 10, 15


def time_blocks(count: int) -> np.ndarray:
    """Cluster numbers for the frames of a lone take: runs of at least a second at 15 fps."""
    return np.arange(count) * np.clip(count // FEWEST_BLOCK_FRAMES, 1, MOST_BLOCKS) // count


def cluster_values(
    metric: Metric, values: np.ndarray, clusters: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The metric in each cluster, and its number of frames. Clusters are numbered from 0."""
    counts = np.bincount(clusters)
    power = 2 if metric.root else 1
    return (np.bincount(clusters, values.astype(float) ** power) / counts) ** (1 / power), counts


def pooled(metric: Metric, values: np.ndarray, counts: np.ndarray) -> float:
    """The metric over all frames, from that of each cluster."""
    power = 2 if metric.root else 1
    return float(np.average(values**power, weights=counts) ** (1 / power))


def interval(metric: Metric, values: np.ndarray, counts: np.ndarray) -> tuple[float, float] | None:
    """By leaving out one cluster at a time, which needs no random numbers. None for one cluster."""
    if len(values) < 2:
        return None
    margin = stdtrit(len(values) - 1, (1 + CONFIDENCE) / 2) * _standard_error(
        _leaving_each_out(metric, values, counts)
    )
    middle = pooled(metric, values, counts)
    ceiling = 1.0 if metric.share else np.inf
    return float(max(middle - margin, 0.0)), float(min(middle + margin, ceiling))


def paired_p_values(metric: Metric, values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Two-sided tests that two methods do equally well, from (methods, clusters) values.

    There is one for each pair of methods, in the order of `itertools.combinations`.
    """
    from scipy.spatial.distance import pdist  # slow to import, and `score` does without

    if len(counts) < 2:
        return np.ones(math.comb(len(values), 2))
    differences = pdist([[pooled(metric, each, counts)] for each in values])
    without = np.array([_leaving_each_out(metric, each, counts) for each in values])
    # `_standard_error` of each pair's difference
    errors = pdist(without - without.mean(axis=1, keepdims=True)) * np.sqrt(1 - 1 / len(counts))
    p_values = 2 * stdtr(len(counts) - 1, -differences / errors.clip(1e-30))
    return np.where(differences < 1e-9, 1.0, p_values)


def holm(p_values: np.ndarray) -> np.ndarray:
    """Corrected for the number of tests."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return corrected.clip(max=1)


def _leaving_each_out(metric: Metric, values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    power = 2 if metric.root else 1
    sums = values**power * counts
    return ((sums.sum() - sums).clip(0) / (counts.sum() - counts)) ** (1 / power)


def _standard_error(left_out: np.ndarray) -> float:
    return float(np.sqrt((len(left_out) - 1) * left_out.var()))
