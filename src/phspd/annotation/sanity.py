"""Refuse a take that could only give wrong labels, and say what is probably wrong with it."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import chain

import numpy as np

from phspd.annotation.agreement import APART_M, Reading, Sample
from phspd.annotation.faults import Fault, mirror_faults, rig_faults
from phspd.annotation.keypoints import DepthFrame, Detector
from phspd.annotation.subject import usable_skeletons
from phspd.errors import PhspdError, UnreadableFrameError
from phspd.storage.take import Take

AGREE_M = 0.16
"""Views of one person are closer than this, even with a few centimetres of calibration error."""
DISAGREE_M = 0.3
QUICK_FRAMES = 3
CAREFUL_FRAMES = 9
MOST_SEARCHED_FRAMES = 128


def check_take(take: Take, detector: Detector, frames: np.ndarray) -> list[str]:
    """Raise `PhspdError` if the views contradict each other or show nobody; else give warnings.

    `frames` are all those to be annotated. A few are read, spread over them, and nothing that
    `detector` tracks is disturbed.
    """
    take.require_calibration()
    sample = _sample(take, detector, frames, QUICK_FRAMES)
    apart = sample.disagreement(Reading(take.rig))
    mirrors = list(mirror_faults(take.rig, detector.cameras))
    if (_best_match(apart) < AGREE_M).all() and not _likeliest(sample, apart, mirrors):
        return []

    sample = _sample(take, detector, frames, CAREFUL_FRAMES)
    apart = sample.disagreement(Reading(take.rig))
    if fault := _likeliest(sample, apart, chain(mirrors, rig_faults(take.rig, detector.cameras))):
        raise PhspdError(
            f"{take.path} makes sense only if {fault.cause}, so nothing was annotated. "
            f"{fault.remedy}"
        )
    return _judge_unexplained(take, sample, apart)


def _judge_unexplained(take: Take, sample: Sample, apart: np.ndarray) -> list[str]:
    names = np.array([camera.name for camera in sample.detector.cameras])
    if not any(len(people) for found in sample.detections for people in found):
        raise PhspdError(
            f"Nobody was found in {take.path} by {', '.join(names)}. Check that it is the right "
            "take, that --frames covers the action, and that any keypoint files list people."
        )
    match = _best_match(apart)
    strays, agreeing = match >= DISAGREE_M, match < DISAGREE_M
    if strays.any() and not agreeing.any():
        raise PhspdError(
            f"In {take.path}, the keypoints of {', '.join(names[strays])} do not meet on one "
            "person in the depth images. Check that somebody is in view, that the rig is that of "
            "this day, that each folder holds its own camera's images, and that keypoints are in "
            "pixels of the full-sized images."
        )
    return [
        f"{name} does not see the person where the other cameras do. If it was moved, "
        "calibrate again or leave it out with --devices."
        for name in names[strays]
    ]


def _best_match(apart: np.ndarray) -> np.ndarray:
    """(C,) each camera's distance to the nearest other, or to its own depth if there is none."""
    others = np.fmin.reduce(np.where(np.eye(len(apart)), np.nan, apart), axis=1)
    return np.where(np.isnan(others), apart.diagonal(), others)


def _likeliest(sample: Sample, apart: np.ndarray, faults: Iterable[Fault]) -> Fault | None:
    """The fault whose correction helps most, among those that make the views agree."""
    best, best_gain = None, 0.0
    for fault in faults:
        after = sample.disagreement(fault.corrected)
        # Somebody who appears only under one reading is as far as can be from agreeing.
        compared = np.isfinite(apart) | np.isfinite(after)
        before, after = (np.where(compared, np.fmin(x, APART_M), np.nan) for x in (apart, after))
        gain = np.nansum(before - after)
        if gain > best_gain and _mends(before, after):
            best, best_gain = fault, gain
    return best


def _mends(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether a correction brings views together by more than chance could."""
    changed, own = np.abs(before - after) > 0, np.eye(len(before), dtype=bool)
    was, now = before[changed & ~own], after[changed & ~own]
    if len(was):
        # Half of the pairs are enough, since a second camera may have a fault too.
        if np.mean(now < np.minimum(AGREE_M, 0.5 * was - 0.02)) >= 0.5:
            return True
        if now.mean() < min(AGREE_M, 0.65 * was.mean(), was.mean() - 0.05):
            return True
        if now.mean() > min(AGREE_M, was.mean()):
            return False
    was, now = before[changed & own], after[changed & own]
    return bool(len(was)) and now.mean() < min(AGREE_M / 2, 0.5 * was.mean() - 0.025)


def _sample(take: Take, detector: Detector, frames: np.ndarray, count: int) -> Sample:
    """Up to `count` frames from all over the take, those with people in several views first."""
    # Multiples of the golden ratio cover an interval evenly, however early they are cut off.
    places = (0.5 + 0.618034 * np.arange(MOST_SEARCHED_FRAMES)) % 1 * len(frames)
    wanted_views = min(2, len(detector.cameras))
    kept: list[tuple[int, int, DepthFrame, list[np.ndarray]]] = []
    for frame in dict.fromkeys(frames[places.astype(int)].tolist()):
        depths = _read_depths(take, frame)
        found = [usable_skeletons(v[0]) for v in detector.detections(np.array([frame]), [depths])]
        views = min(sum(len(people) > 0 for people in found), wanted_views)
        kept = sorted([*kept, (views, frame, depths, found)], key=lambda row: -row[0])[:count]
        if len(kept) == count and kept[-1][0] == wanted_views:
            break
    _, chosen, images, detections = zip(*kept, strict=True)
    by_camera = list(zip(*detections, strict=True))
    return Sample(take.rig, detector, np.array(chosen), list(images), by_camera)


def _read_depths(take: Take, frame: int) -> DepthFrame:
    depths = {}
    for camera in take.rig.of_kind("depth"):
        with suppress(UnreadableFrameError):  # named when that frame is annotated
            depths[camera.name] = take.depth(camera, frame)
    return depths
