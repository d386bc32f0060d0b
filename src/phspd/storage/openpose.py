"""OpenPose's JSON files (formats 1.0 to 1.3) and the orders in which its models list points."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import numpy as np

from phspd.body.skeleton import KEYPOINT_NAMES
from phspd.errors import PhspdError, UnreadableFrameError
from phspd.files import read_json, write_text

KeypointLayout = Literal["BODY_25", "BODY_25B", "COCO_18"]

COCO_17_NAMES = (
    "nose",
    *(
        f"{side}_{part}"
        for part in ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
        for side in ("left", "right")
    ),
)
LAYOUT_NAMES: dict[KeypointLayout, tuple[str, ...]] = {
    "BODY_25": KEYPOINT_NAMES[:25],
    # Its neck is under the skull, whereas BODY_25's is between the shoulders.
    "BODY_25B": (*COCO_17_NAMES, "upper_neck", "head_top", *KEYPOINT_NAMES[19:25]),
    "COCO_18": tuple(name for name in KEYPOINT_NAMES[:19] if name != "mid_hip"),
}
MAX_KEYPOINT_BYTES = 16 << 20
LAYOUT_SAMPLE_FILES = 40

_MIDPOINTS = {"neck": ("left_shoulder", "right_shoulder"), "mid_hip": ("left_hip", "right_hip")}
_NEIGHBOURS = [
    (first.format(side), second.format(side))
    for side in ("left", "right")
    for first, second in [
        ("nose", "{}_eye"),
        ("{}_eye", "{}_ear"),
        ("{}_ankle", "{}_heel"),
        ("{}_ankle", "{}_big_toe"),
    ]
]
_UNREMARKABLE_GAP = 0.2
"""Of a person's extent: neighbours on a head or foot are closer, and unrelated points farther."""


def no_people() -> np.ndarray:
    return np.zeros((0, len(KEYPOINT_NAMES), 3), np.float32)


def read_openpose(path: Path, layout: KeypointLayout | None = None) -> np.ndarray:
    """(people, 28, 3) x, y and confidence in `KEYPOINT_NAMES` order; zeros where not found.

    With no `layout` it is judged from this file alone; `detect_layout` and `Take.keypoints`
    judge from many. A damaged file raises `UnreadableFrameError`.
    """
    people = _read_people(path)
    if layout is None or len(LAYOUT_NAMES[layout]) != people.shape[1]:
        layout = guess_layout(people)
    return to_keypoint_order(people, layout)


def write_openpose(path: Path, people: np.ndarray) -> None:
    """Write (people, 25 or 28, 3) keypoints in `KEYPOINT_NAMES` order as BODY_25, format 1.3."""
    body_25 = _without_misses(np.asarray(people, dtype=float)[:, :25]).round(3)
    entries = [{"person_id": [-1], "pose_keypoints_2d": p.ravel().tolist()} for p in body_25]
    write_text(path, json.dumps({"version": 1.3, "people": entries}))


def to_keypoint_order(people: np.ndarray, layout: KeypointLayout) -> np.ndarray:
    """Reorder a model's (people, points, 3) output to (people, 28, 3) in `KEYPOINT_NAMES` order."""
    names, people = LAYOUT_NAMES[layout], _without_misses(people)
    ordered = np.zeros((len(people), len(KEYPOINT_NAMES), 3), np.float32)
    shared = [name for name in names if name in KEYPOINT_NAMES]
    ordered[:, list(map(KEYPOINT_NAMES.index, shared))] = people[:, list(map(names.index, shared))]
    for name, ends in _MIDPOINTS.items():
        if name not in names:
            pair = people[:, list(map(names.index, ends))]
            middle = np.column_stack([pair[..., :2].mean(axis=1), pair[..., 2].min(axis=1)])
            ordered[:, KEYPOINT_NAMES.index(name)] = _without_misses(middle)
    return ordered


def detect_layout(files: Sequence[Path] | Mapping[int, Path]) -> KeypointLayout:
    """The layout of one camera's files, from a sample spread over the take."""
    found: list[np.ndarray] = []
    frames = list(files) if isinstance(files, Mapping) else range(len(files))
    step = max(1, len(files) // LAYOUT_SAMPLE_FILES)
    # A person who is seldom in view may be missed by the first sample.
    for start in range(step):
        for frame in frames[start::step]:
            with suppress(UnreadableFrameError):  # reported when that frame is read
                found.extend(_read_people(files[frame]))
        if len(found) >= LAYOUT_SAMPLE_FILES // 2:
            break
    if not found:
        return "BODY_25"
    count = np.bincount([len(person) for person in found]).argmax()
    return guess_layout(np.array([person for person in found if len(person) == count]))


def guess_layout(people: np.ndarray) -> KeypointLayout:
    """The layout of (detections, points, 3): the one that keeps heads and feet in one piece."""
    fitting = [name for name, points in LAYOUT_NAMES.items() if len(points) == people.shape[1]]
    return min(fitting, key=lambda layout: _neighbour_gap(_without_misses(people), layout))


def _neighbour_gap(people: np.ndarray, layout: KeypointLayout) -> float:
    """The mean distance between points that should be close, as a share of the person's extent."""
    names = LAYOUT_NAMES[layout]
    pairs = [[names.index(a), names.index(b)] for a, b in _NEIGHBOURS if b in names]
    pixels, found = people[..., :2], people[..., 2:] > 0
    low = pixels.min(axis=1, where=found, initial=np.inf)
    high = pixels.max(axis=1, where=found, initial=-np.inf)
    extent = (high - low).max(axis=1, initial=1e-6)
    gaps = np.linalg.norm(np.diff(pixels[:, pairs], axis=2)[:, :, 0], axis=-1) / extent[:, None]
    return float(np.append(gaps[found[:, pairs].all(axis=(2, 3))], _UNREMARKABLE_GAP).mean())


def _without_misses(points: np.ndarray) -> np.ndarray:
    found = np.isfinite(points).all(axis=-1) & (points[..., 2] > 0)
    return np.where(found[..., None], points, 0)


def _read_people(path: Path) -> np.ndarray:
    """(people, points, 3) in the file's own order."""
    try:
        content = read_json(path, MAX_KEYPOINT_BYTES)
    except PhspdError as error:
        raise UnreadableFrameError(str(error)) from error
    try:
        lists = [p.get("pose_keypoints_2d", p.get("pose_keypoints")) for p in content["people"]]
        lists = [values for values in lists if values != []]
        if not lists:
            return np.zeros((0, 25, 3))
        people = np.array(lists, dtype=float).reshape(len(lists), -1, 3)
    except (KeyError, TypeError, AttributeError, ValueError, OverflowError) as error:
        raise UnreadableFrameError(
            f"{path} is not OpenPose output: it needs 'people', each with 'pose_keypoints_2d' as "
            "x, y, confidence. Write it with OpenPose's --write_json."
        ) from error
    if all(len(names) != people.shape[1] for names in LAYOUT_NAMES.values()):
        raise UnreadableFrameError(
            f"{path} has {people.shape[1]} keypoints a person. "
            "Run OpenPose with the BODY_25, BODY_25B or COCO model."
        )
    people = _without_misses(people)
    if (people[..., 2] > 0).sum() > 4 and np.abs(people[..., :2]).max() <= 1:
        raise UnreadableFrameError(
            f"{path} has keypoints between -1 and 1, not in pixels. "
            "Run OpenPose with --keypoint_scale 0."
        )
    people[..., 2] = people[..., 2].clip(max=1)
    return people
