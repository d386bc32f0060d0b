"""A silhouette in its skeleton's own frame: chords across and along each bone.

A convolutional network needs millions of examples to learn to read a limb's width. These are the
widths, whatever the pose, the place and the size in the picture.
"""

import math
from typing import NamedTuple

import numba
import numpy as np
import torch

from phspd.benchmark.group_shape.proxy import FACE_POINTS
from phspd.learning.network import Batch
from phspd.storage.openpose import COCO_17_NAMES


class _Bone(NamedTuple):
    start: str
    end: str
    part: str
    """Bones of one part never hide each other's edges."""
    length_m: float
    radius_m: float
    first: float
    last: float
    """How far along it the first and the last chord cross."""


_POINTS = (*COCO_17_NAMES, "head", "neck", "pelvis")
_BONES = (
    _Bone("neck", "head", "trunk", 0.22, 0.09, 0.3, 1.4),
    _Bone("pelvis", "neck", "trunk", 0.48, 0.15, 0.5, 1.0),
    _Bone("neck", "pelvis", "trunk", 0.48, 0.15, 0.62, 1.15),
    _Bone("right_shoulder", "left_shoulder", "trunk", 0.36, 0.07, 0.0, 1.0),
    _Bone("left_hip", "right_hip", "trunk", 0.23, 0.1, 0.0, 1.0),
    *(
        _Bone(f"{side}_{start}", f"{side}_{end}", f"{side}_{limb}", *sizes)
        for side in ("left", "right")
        for start, end, limb, *sizes in (
            ("shoulder", "elbow", "arm", 0.26, 0.055, 0.2, 0.95),
            ("elbow", "wrist", "arm", 0.23, 0.045, 0.15, 0.95),
            ("hip", "knee", "leg", 0.39, 0.09, 0.25, 0.95),
            ("knee", "ankle", "leg", 0.44, 0.06, 0.12, 0.88),
        )
    ),
)
_ENDS = np.array([[_POINTS.index(bone.start), _POINTS.index(bone.end)] for bone in _BONES])
_PARTS = np.unique([bone.part for bone in _BONES], return_inverse=True)[1]
_LENGTHS_M, _RADII_M = np.array([bone[3:5] for bone in _BONES], np.float32).T.copy()
_STATIONS = np.array([[*np.linspace(bone.first, bone.last, 5), 1] for bone in _BONES])
_SHOULDERS, _HIPS = (
    [_POINTS.index(f"{side}_{name}") for side in ("left", "right")] for name in ("shoulder", "hip")
)
_REACH = 4.0
"""How far a chord is followed each way, in its bone's radii."""
_BOX_M = 1.9
_FARTHEST_THAT_MATTERS = 2.0

BONES, BONE_VALUES, WHOLE_VALUES = (
    len(_BONES),
    8 * _STATIONS.shape[1] + 4,
    3 * len(COCO_17_NAMES) + 3,
)


def read_chords(masks: np.ndarray, keypoints: np.ndarray) -> Batch:
    """From (N, S, S) masks, and (N, 17, 2) keypoints that may be NaN.

    `chords` holds each bone's values, zero if it is not seen, and then the whole picture's. They
    are about the pixel `centre`, and go by `scale`, the pixels to a metre on the mean body.
    """
    masks, keypoints = masks.view(np.uint8), keypoints.astype(np.float32)
    low, sides = _boxes(masks)
    centre, extent = low + sides / 2, sides.max(axis=1, keepdims=True)
    ends = _with_trunk(keypoints, extent / _BOX_M)[:, _ENDS]
    bones = np.nan_to_num(ends[:, :, 1] - ends[:, :, 0])
    lengths = np.hypot(bones[..., 0], bones[..., 1])
    scale = _scale(lengths, extent)

    of_bones = [
        _widths(*_cast(masks, ends, scale * _RADII_M)),
        bones / lengths.clip(1e-3)[..., None],
        np.stack([3 * lengths / (scale * _LENGTHS_M) - 2, lengths > 0], axis=-1),
    ]
    area = np.array([[np.count_nonzero(mask) + 1] for mask in masks])
    # The factors bring each kind of value to a spread near one.
    values = [
        np.concatenate(of_bones, axis=-1),
        3 * np.nan_to_num(keypoints - centre[:, None]) / scale[..., None],
        np.isfinite(keypoints[..., 0]),
        3 * np.log(2 * area / scale**2),
        2 * np.log(sides / scale),
    ]
    chords = np.hstack([each.reshape(len(masks), -1) for each in values], dtype=np.float32)
    found = {"chords": chords, "centre": centre, "scale": scale}
    return {name: torch.from_numpy(each) for name, each in found.items()}


def _widths(reach: np.ndarray, clearance: np.ndarray) -> np.ndarray:
    """Eight values for each chord: logarithms, in which a wrong scale is only an offset."""
    is_found, reach = np.isfinite(reach[..., :1]), np.nan_to_num(reach)
    edges = np.log(0.5 + 0.5 * reach.clip(-0.5))
    width = np.log(0.1 + 0.45 * (reach[..., :1] + reach[..., 1:]))
    # An edge tells a bone's width only if no other part of the body could have made it.
    own = (clearance - 1).clip(0, 1) * (reach < _REACH)
    both = own[..., :1] * own[..., 1:]
    values = np.concatenate([2 * edges, own, 4 * own * edges, 2 * width, 6 * both * width], axis=-1)
    return (is_found * values).reshape(*reach.shape[:2], -1)


def _boxes(masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    filled = np.stack([masks.max(axis=1), masks.max(axis=2)], axis=1)
    low, high = filled.argmax(axis=2), masks.shape[1] - filled[..., ::-1].argmax(axis=2)
    return low.astype(np.float32) - 0.5, (high - low).astype(np.float32)


def _with_trunk(keypoints: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """`_POINTS`. One of the trunk's that is hidden is put where an upright person has it."""

    def middle(points: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return np.nansum(points, axis=1) / np.isfinite(points).sum(axis=1, dtype=np.float32)

    def or_else(point: np.ndarray, guess: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(point), guess, point)

    neck, pelvis = middle(keypoints[:, _SHOULDERS]), middle(keypoints[:, _HIPS])
    up = scale * np.array([0, -0.4], np.float32)
    neck, pelvis = or_else(neck, pelvis + up), or_else(pelvis, neck - up)
    head = or_else(middle(keypoints[:, :FACE_POINTS]), neck + 0.45 * (neck - pelvis))
    return np.concatenate([keypoints, np.stack([head, neck, pelvis], axis=1)], axis=1)


def _scale(lengths: np.ndarray, extent: np.ndarray) -> np.ndarray:
    """Foreshortening only shortens a bone, so the longer ones count for more."""
    lengths, true = np.hstack([lengths, extent]), np.append(_LENGTHS_M, np.float32(_BOX_M))
    scales = lengths / true
    weights = true.clip(max=0.4) ** 2 * scales**2
    return (weights * scales).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)


def _cast(masks: np.ndarray, ends: np.ndarray, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far off the silhouette's edge is, and how far that edge is from other parts, in radii.

    The axes are picture, bone, chord and way along it. The last chord runs on from the bone's end.
    """
    found = np.zeros((2, len(masks), *_STATIONS.shape, 2), np.float32)
    found[0] = np.nan
    _follow(masks, np.ascontiguousarray(ends), radii, _STATIONS, _PARTS, *found)
    return found[0], found[1]


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _follow(
    masks: np.ndarray,
    ends: np.ndarray,
    radii: np.ndarray,
    stations: np.ndarray,
    parts: np.ndarray,
    reach: np.ndarray,
    clearance: np.ndarray,
) -> None:
    bones, chords = stations.shape
    for index in range(len(masks) * stations.size):
        n, b, chord = index // stations.size, index // chords % bones, index % chords
        x, y, radius = float(ends[n, b, 0, 0]), float(ends[n, b, 0, 1]), radii[n, b]
        dx, dy = ends[n, b, 1, 0] - x, ends[n, b, 1, 1] - y
        length = math.sqrt(dx * dx + dy * dy)
        if not length > 0:
            continue
        x, y = x + stations[b, chord] * dx, y + stations[b, chord] * dy
        dx, dy = (-dy / length, dx / length) if chord < chords - 1 else (dx / length, dy / length)
        # A keypoint that is a little off its limb still finds it.
        start = 0
        while abs(start) <= radius and not _is_on(masks, n, x + start * dx, y + start * dy):
            start = -start if start > 0 else 1 - start
        if abs(start) > radius:
            continue
        for way in range(2):
            dx, dy, start = -dx, -dy, -start
            far = start + 1
            while far < _REACH * radius + 1 and _is_on(masks, n, x + far * dx, y + far * dy):
                far += 1
            edge, least = far - 0.5, _FARTHEST_THAT_MATTERS**2
            for other in range(bones):
                if parts[other] != parts[b]:
                    square = _square_to_bone(ends, n, other, x + edge * dx, y + edge * dy)
                    least = min(least, square / radii[n, other] ** 2)
            reach[n, b, chord, way] = min(edge / radius, _REACH)
            clearance[n, b, chord, way] = math.sqrt(least)


@numba.njit(cache=True, nogil=True)
def _is_on(masks: np.ndarray, n: int, x: float, y: float) -> bool:
    size = masks.shape[1] - 0.5
    return -0.5 < x < size and -0.5 < y < size and masks[n, int(y + 0.5), int(x + 0.5)] > 0


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _square_to_bone(ends: np.ndarray, n: int, b: int, x: float, y: float) -> float:
    px, py = x - ends[n, b, 0, 0], y - ends[n, b, 0, 1]
    dx, dy = ends[n, b, 1, 0] - ends[n, b, 0, 0], ends[n, b, 1, 1] - ends[n, b, 0, 1]
    square = dx * dx + dy * dy
    if not square > 0:
        return math.inf
    along = min(max((px * dx + py * dy) / square, 0.0), 1.0)
    return (px - along * dx) ** 2 + (py - along * dy) ** 2
