"""Likely causes of a bad score. They are only reported: nothing is ever corrected."""

from itertools import permutations, product

import numpy as np

from phspd.benchmark.metrics.alignment import best_rotation, lengths
from phspd.body.skeleton import JOINT_NAMES, mirrored_order

AXIS_CHANGES = np.array(
    [
        np.eye(3)[list(order)] * np.array(signs)[:, None]
        for order in permutations(range(3))
        for signs in product((1, -1), repeat=3)
    ]
)
"""Every way to swap and negate axes. The first changes nothing, and the next seven only negate."""
CLEAR_GAIN = 0.6
"""A cause is named when undoing it would leave less than this share of the error."""

_UNITS = {"millimetres": 1000, "centimetres": 100, "inches": 39.37}
_SAMPLED_FRAMES = 500
_SMALL_ERROR_M = 0.03


def unit_hint(what: str, ratio: float) -> list[str]:
    """`ratio` is the prediction's size over the truth's."""
    if 0.5 < ratio < 2:
        return []
    units = [name for name, factor in _UNITS.items() if 0.7 < ratio / factor < 1.4]
    cause = f"are probably in {units[0]}" if units else "probably have the wrong units"
    return [f"The {what} are {ratio:.3g} times the true size, so they {cause}. Give metres."]


def axes_hint(what: str, change: np.ndarray) -> str:
    axes = ", ".join("-" * int(row.sum() < 0) + "xyz"[np.abs(row).argmax()] for row in change)
    return (
        f"The {what} would fit far better as ({axes}), so their axes are probably wrong. "
        "A camera has x right, y down and z forward."
    )


def pose_hints(predicted: np.ndarray, truth: np.ndarray, joint_index: np.ndarray) -> list[str]:
    """For (T, J, 3) joints, which are SMPL's `joint_index`."""
    step = -(-len(truth) // _SAMPLED_FRAMES)
    predicted, truth = predicted[::step].astype(float), truth[::step].astype(float)
    centres = predicted.mean(axis=1, keepdims=True), truth.mean(axis=1, keepdims=True)
    source, target = predicted - centres[0], truth - centres[1]
    size, true_size = (float(np.median(lengths(j).mean(axis=1))) for j in (source, target))
    ratio = size / max(true_size, 1e-9)
    hints = unit_hint("joints", ratio)
    scale = 1 / max(ratio, 1e-9) if hints else 1.0
    hints += _arrangement_hints(source * scale, target, joint_index)
    if np.median(lengths(centres[0])) * scale < 0.5 and np.median(lengths(centres[1])) > 1.2:
        hints.append(
            "The joints stay near the origin and the true ones do not, so they probably lack "
            "their translation. Only the aligned errors mean anything."
        )
    return hints


def normals_hints(covariance: np.ndarray) -> list[str]:
    """From the mean, over pixels, of the true normal times the predicted one transposed."""
    cosines = np.einsum("kij,ij->k", AXIS_CHANGES, covariance)
    best = int(cosines.argmax())
    if cosines[best] < 0.5 or 1 - cosines[best] >= CLEAR_GAIN * (1 - cosines[0]) - 0.01:
        return []
    if (AXIS_CHANGES[best] == -np.eye(3)).all():
        return ["The normals probably point into the body, as PHSPD's files do. Negate them."]
    return [axes_hint("normals", AXIS_CHANGES[best])]


def _arrangement_hints(
    source: np.ndarray, target: np.ndarray, joint_index: np.ndarray
) -> list[str]:
    def error(joints: np.ndarray) -> float:
        return float(lengths(joints - target).mean())

    if (present := error(source)) < _SMALL_ERROR_M:
        return []
    covariance = np.einsum("tji,tjk->ik", target, source)
    change = AXIS_CHANGES[np.einsum("kij,ij->k", AXIS_CHANGES, covariance).argmax()]
    order = _best_order(source, target)
    twins = np.array(mirrored_order(JOINT_NAMES))[joint_index]
    swapped = (joint_index[order] == twins).mean() > 0.7
    reordered = (
        "Left and right are probably swapped: the joints would fit far better as their twins."
        if swapped
        else "The joints would fit far better in another order. Give them in SMPL's."
    )
    turned = (
        "One rotation would fit the joints of all frames far better, so they are probably in "
        "another camera's or world's frame."
    )
    causes = {
        axes_hint("joints", change): error(source @ change.T),
        reordered: error(source[:, order]),
        # Any rotation fits a little better than a change of axes, which is the likelier cause.
        turned: 1.3 * error(source @ best_rotation(covariance)[0].T) + 1e-3,
    }
    cause = min(causes, key=causes.__getitem__)
    return [cause] if causes[cause] < CLEAR_GAIN * present else []


def _best_order(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(lengths(target[:, :, None] - source[:, None]).mean(axis=0))[1]
