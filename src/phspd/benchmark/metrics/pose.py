"""Joint errors, as the authors of HumanSfP compute them."""

from collections.abc import Sequence

import numpy as np

from phspd.benchmark.metrics.alignment import best_rotation, lengths

HIPS = (1, 2)
"""The pelvis is their midpoint, and not joint 0."""
PCK_LIMIT_M = 0.1
_BATCH = 4096


def pose_errors(
    predicted: np.ndarray, truth: np.ndarray, hips: Sequence[int] = HIPS
) -> dict[str, np.ndarray]:
    """Of (T, J, 3) joints in metres."""
    batches = [slice(start, start + _BATCH) for start in range(0, len(truth), _BATCH)]
    parts = [_errors(predicted[b].astype(float), truth[b].astype(float), hips) for b in batches]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def pelvis(joints: np.ndarray, hips: Sequence[int] = HIPS) -> np.ndarray:
    """(T, 1, 3)"""
    return joints[:, list(hips)].mean(axis=1, keepdims=True)


def _errors(predicted: np.ndarray, truth: np.ndarray, hips: Sequence[int]) -> dict[str, np.ndarray]:
    offsets = predicted - truth
    aligned = lengths(offsets - pelvis(offsets, hips))
    source, target = (joints - joints.mean(axis=1, keepdims=True) for joints in (predicted, truth))
    R, overlap = best_rotation(target.mT @ source)
    turned = source @ R.mT
    scale = overlap / np.einsum("tjc,tjc->t", source, source).clip(1e-30)
    return {
        "pel_mpjpe_mm": 1000 * aligned.mean(axis=1),
        "mpjpe_mm": 1000 * lengths(offsets).mean(axis=1),
        "pa_mpjpe_mm": 1000 * lengths(scale[:, None, None] * turned - target).mean(axis=1),
        "pa_rigid_mpjpe_mm": 1000 * lengths(turned - target).mean(axis=1),
        "pck": (aligned < PCK_LIMIT_M).mean(axis=1),
    }
