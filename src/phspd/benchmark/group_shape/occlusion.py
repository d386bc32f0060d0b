"""Hiding parts of a person, and a detector's mistakes. These are what teach the variances."""

from collections.abc import Iterable
from typing import Literal

import cv2
import numpy as np

from phspd.benchmark.group_shape.proxy import FACE_POINTS, Picture, keypoints_of
from phspd.benchmark.method import Observation
from phspd.storage.normal_maps import bounding_box
from phspd.storage.openpose import COCO_17_NAMES

Occluder = Literal["bottom", "top", "side", "box", "left_arm", "right_arm", "left_leg", "right_leg"]

_CHANCES: dict[Occluder, float] = {
    "bottom": 0.3, "top": 0.1, "side": 0.2, "box": 0.2,
    "left_arm": 0.05, "right_arm": 0.05, "left_leg": 0.05, "right_leg": 0.05,
}  # fmt: skip
_ODDS = np.cumsum(list(_CHANCES.values()))[:-1]
_LIMBS = {"arm": ("shoulder", "elbow", "wrist"), "leg": ("hip", "knee", "ankle")}
# As shares of the person's longer side.
_LIMB_WIDTH, _BOX_HALF_SIDE, _MOST_JITTER = 0.1, (0.08, 0.25), 0.018
_LEAST_LEFT = 0.15
_NO_FACE, _MISS, _SWAP = 0.3, 0.02, 0.03
_HOLED, _MOST_HOLES, _MOST_HOLE_RADIUS = 0.15, 10, 0.025


def random_occluders(rng: np.random.Generator) -> list[Occluder]:
    """None for half of the images, and one or two for the others."""
    count = (0, 0, 0, 1, 1, 2)[rng.integers(6)]
    return [list(_CHANCES)[index] for index in _ODDS.searchsorted(rng.random(count), "right")]


def occlude(seen: Observation, occluders: Iterable[Occluder], rng: np.random.Generator) -> Picture:
    """Blank the mask, the image and the keypoints behind things."""
    assert seen.mask is not None
    keypoints = keypoints_of(seen)
    covered = occlusion(seen.mask, keypoints, occluders, rng)
    mask, image = seen.mask & ~covered, _blanked(seen.image, covered, seen.camera.kind)
    keypoints = np.where(lie_on(covered, keypoints)[:, None], np.nan, keypoints)
    return Picture(seen.camera, image, bounding_box(mask), mask, seen.joints2d, keypoints)


def occlusion(
    mask: np.ndarray, keypoints: np.ndarray, occluders: Iterable[Occluder], rng: np.random.Generator
) -> np.ndarray:
    """The pixels behind these things, which are never the whole person's."""
    covered, least = np.zeros_like(mask), _LEAST_LEFT * np.count_nonzero(mask)
    for occluder in occluders:
        more = _cover(occluder, mask, keypoints, rng)
        if np.count_nonzero(rest := mask & ~more) > least:
            mask, covered = rest, covered | more
    return covered


def as_detected(keypoints: np.ndarray, extent: float, rng: np.random.Generator) -> np.ndarray:
    """(..., 17, 2) with jitter, misses and swapped sides, for people `extent` pixels tall."""
    people = keypoints.shape[:-2]
    jitter = extent * rng.uniform(0, _MOST_JITTER, (*people, 1, 1))
    points = keypoints + rng.normal(0, jitter, keypoints.shape)
    left, right = points[..., 1::2, :], points[..., 2::2, :]
    swapped = rng.random(left.shape[:-1]) < _SWAP
    left[swapped], right[swapped] = right[swapped], left[swapped]
    missed = rng.random(points.shape[:-1]) < _MISS
    missed[..., :FACE_POINTS] |= rng.random((*people, 1)) < _NO_FACE
    points[missed] = np.nan
    return points


def punch_holes(mask: np.ndarray, rng: np.random.Generator) -> None:
    """Some uint8 masks lose small patches, as those from depth do over dark or shiny cloth."""
    if rng.random() < _HOLED:
        for place in rng.choice(np.flatnonzero(mask), rng.integers(1, _MOST_HOLES)).tolist():
            radius = round(len(mask) * _MOST_HOLE_RADIUS * rng.random() ** 2)
            cv2.circle(mask, divmod(place, mask.shape[1])[::-1], radius, (0,), -1)


def lie_on(mask: np.ndarray, keypoints: np.ndarray) -> np.ndarray:
    """Which of (..., 2) keypoints are on the mask. One that is NaN or outside it is not."""
    pixels = np.rint(keypoints)
    inside = ((pixels >= 0) & (pixels < mask.shape[::-1])).all(axis=-1)
    pixels = np.where(inside[..., None], pixels, 0).astype(int)
    return inside & mask[pixels[..., 1], pixels[..., 0]]


def _cover(
    occluder: Occluder, mask: np.ndarray, keypoints: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    left, top, width, height = bounding_box(mask)
    covered, extent = np.zeros(mask.shape, np.uint8), max(width, height)
    share = rng.uniform(0.35, 0.6)
    if occluder == "bottom":
        covered[round(top + (1 - share) * height) :] = 1
    elif occluder == "top":
        covered[: round(top + share * height)] = 1
    elif occluder == "side":
        covered[:, round(left + (1 - share) * width) :] = 1
        covered ^= rng.integers(2, dtype=np.uint8)
    elif occluder == "box":
        centre = rng.uniform([left, top], [left + width, top + height])
        half = extent * rng.uniform(*_BOX_HALF_SIDE, 2)
        cv2.rectangle(covered, *np.array([centre - half, centre + half], int).tolist(), 1, -1)  # type: ignore[call-overload]
    else:
        side, limb = occluder.split("_")
        line = keypoints[[COCO_17_NAMES.index(f"{side}_{part}") for part in _LIMBS[limb]]]
        line[0], line[2] = (line[0] + line[1]) / 2, 1.4 * line[2] - 0.4 * line[1]
        if np.isfinite(line).all():
            thickness = max(round(_LIMB_WIDTH * extent), 1)
            cv2.polylines(covered, [line.astype(np.int32)], False, (1,), thickness)
    return covered > 0


def _blanked(image: np.ndarray, covered: np.ndarray, kind: str) -> np.ndarray:
    if kind == "polarization" and image.ndim == 2:
        covered = covered.repeat(2, axis=0).repeat(2, axis=1)
    is_rgb = kind != "polarization" and image.ndim == 3
    return image * ~(covered[..., None] if is_rgb else covered)
