"""Refuse a take that could only give wrong labels, and say what is probably wrong with it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from phspd.annotation.checks.agreement import APART_M, Disagreement, Reading, Sample
from phspd.annotation.checks.faults import Fault, mirror_faults, rig_faults
from phspd.annotation.keypoints.anatomy import mean_of_known
from phspd.annotation.keypoints.source import DepthFrame, Detector
from phspd.annotation.keypoints.subject import usable_skeletons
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
    if not len(frames):
        raise PhspdError(f"{take.path} has no frames to annotate. Check --frames.")
    sample = _sample(take, detector, frames, QUICK_FRAMES)
    as_given = sample.disagreement(Reading(take.rig))
    mirrors = list(mirror_faults(take.rig, detector.cameras))
    agree = not (_best_match(as_given.apart) > AGREE_M).any() and sample.has_people
    if agree and not _likeliest(sample, as_given, _shortlist(sample, mirrors)):
        return []

    if sample.has_people:
        sample = _sample(take, detector, frames, CAREFUL_FRAMES)
        as_given = sample.disagreement(Reading(take.rig))
    faults = _shortlist(sample, [*mirrors, *rig_faults(take.rig, detector.cameras)])
    if fault := _likeliest(sample, as_given, faults):
        raise PhspdError(
            f"{take.path} makes sense only if {fault.cause}, so nothing was annotated. "
            f"{fault.remedy}"
        )
    return _judge_unexplained(take, sample, as_given.apart)


def _judge_unexplained(take: Take, sample: Sample, apart: np.ndarray) -> list[str]:
    names = np.array([camera.name for camera in sample.detector.cameras])
    if not sample.has_people:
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


def _likeliest(sample: Sample, as_given: Disagreement, faults: Iterable[Fault]) -> Fault | None:
    """The fault whose correction helps most, among those that help more than chance could."""
    best, best_gain = None, 0.0
    for fault in faults:
        gain, apart, through = _compare(as_given, sample.disagreement(fault.corrected))
        if gain > best_gain and (_skeletons_meet(apart) or _surfaces_meet(apart, through)):
            best, best_gain = fault, gain
    return best


def _shortlist(sample: Sample, faults: Sequence[Fault]) -> list[Fault]:
    """Most takes are good, and one frame shows that most corrections would spoil them."""
    first = sample.first_frame()
    as_given = first.disagreement(Reading(sample.rig))
    return [f for f in faults if _compare(as_given, first.disagreement(f.corrected))[0] > -0.1]


def _compare(before: Disagreement, after: Disagreement) -> tuple[float, np.ndarray, np.ndarray]:
    """The gain in agreement, and each of its two measures as (2, C, C): before and after."""
    # Somebody who appears only under one reading is as far as can be from agreeing.
    compared = np.isfinite(before.apart) | np.isfinite(after.apart)
    apart = np.where(compared, np.fmin([before.apart, after.apart], APART_M), np.nan)
    through = np.array([before.see_through, after.see_through])
    return np.nansum(apart[0] - apart[1]) + 0.3 * np.nansum(through[0] - through[1]), apart, through


def _skeletons_meet(apart: np.ndarray) -> bool:
    """From (2, C, C) distances before and after a correction."""
    changed, own = np.abs(apart[0] - apart[1]) > 0, np.eye(apart.shape[1], dtype=bool)
    own_was, own_now = np.nan_to_num(mean_of_known(apart[:, changed & own], 1))
    was, now = apart[:, changed & ~own]
    if not len(was):
        # Someone whom the correction conjures up, where no other camera sees them, proves nothing.
        alone = (_best_match(apart[1])[changed.diagonal()] >= DISAGREE_M).any()
        return not alone and own_now < min(AGREE_M / 2, 0.5 * own_was - 0.025)
    # Half of the pairs are enough, since a second camera may have a fault too.
    if np.mean(now < np.minimum(AGREE_M, 0.5 * was - 0.02)) >= 0.5:
        return True
    total_was, total_now = was.mean() + own_was, now.mean() + own_now
    # One pair of cameras improves by chance more easily than several.
    ratio = 0.7 if len(was) > 2 else 0.5
    return now.mean() < AGREE_M and total_now < min(ratio * total_was, total_was - 0.05)


def _surfaces_meet(apart: np.ndarray, through: np.ndarray) -> bool:
    """From (2, C, C) distances and shares seen through, before and after a correction."""
    changed = np.abs(through[0] - through[1]) > 0
    # Shrunken depth is never seen through, so the corrected views must also share a person.
    if not changed.any() or not mean_of_known(apart[1, changed], 0) < DISAGREE_M:
        return False
    was, now = through[:, changed]
    all_better = now.mean() < min(0.25, 0.4 * was.mean(), was.mean() - 0.08)
    one_mended = (now < 0.25 * was - 0.04).any() and (now < was + 0.03).all()
    return bool(all_better or one_mended)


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
