"""The pose metrics between two label files."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from phspd.benchmark.checks import are_finite, frame_numbers, shaped
from phspd.benchmark.metrics.alignment import lengths
from phspd.benchmark.metrics.pose import HIPS, pose_errors
from phspd.benchmark.scoring.hints import pose_hints
from phspd.benchmark.scoring.statistics import cluster_values, interval, pooled, time_blocks
from phspd.benchmark.tasks import METRICS
from phspd.body.skeleton import JOINT_NAMES
from phspd.errors import PhspdError
from phspd.files import require_version
from phspd.storage.arrays import read_arrays
from phspd.storage.labels import LABELS_VERSION, MAX_LABELS_BYTES, labels_file


@dataclass(frozen=True)
class Comparison:
    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float] | None]
    frames: int
    left_out: int
    """Frames of the truth that a partial comparison did not score."""
    by_joint_mm: dict[str, float]
    worst_frames: list[int]
    messages: list[str]


class _Track(NamedTuple):
    frame: np.ndarray
    joints: np.ndarray
    joint_index: np.ndarray
    accepted: np.ndarray
    body_model: str


def compare_labels(
    truth: Path, other: Path, frames: range | None = None, partial: bool = False
) -> Comparison:
    """Score `other` on every accepted frame of `truth`, also on those that `other` rejects.

    With `partial`, only on the frames that it has and accepts.
    """
    true, found = _read_track(labels_file(truth), is_truth=True), _read_track(labels_file(other))
    wanted = true.accepted.copy()
    if frames is not None:
        wanted &= (true.frame >= frames.start) & (true.frame < frames.stop)
    if not are_finite(true.joints[wanted]).all():
        raise PhspdError(f"{truth} has joints that are not finite, so it cannot be the truth.")
    if lacking := [JOINT_NAMES[j] for j in np.setdiff1d(true.joint_index, found.joint_index)]:
        raise PhspdError(
            f"{other} lacks joints that {truth} has, such as {lacking[0]}. Give the truth first."
        )
    joints = found.joints[:, np.searchsorted(found.joint_index, true.joint_index)]
    usable = are_finite(joints) & (found.accepted | (not partial))
    covered = wanted & np.isin(true.frame, found.frame[usable])
    absent = true.frame[wanted & ~covered]
    if len(absent) and not partial:
        raise PhspdError(
            f"{other} has no finite joints for {len(absent)} of the {wanted.sum()} frames of "
            f"{truth}, from frame {absent[0]}, and leaving frames out could improve a score. "
            "Complete it, choose frames with --frames A:B, or ask for --partial."
        )
    if not covered.any():
        raise PhspdError(f"{truth} and {other} share no accepted frame. Check the files.")

    numbers, target = true.frame[covered], true.joints[covered]
    predicted = joints[np.searchsorted(found.frame, numbers)]
    errors = pose_errors(predicted, target, np.searchsorted(true.joint_index, HIPS).tolist())
    messages = pose_hints(predicted, target, true.joint_index)
    if len(absent):
        messages.append(f"Left out {len(absent)} of {wanted.sum()} frames, so this is no score.")
    if true.body_model and found.body_model not in ("", true.body_model):
        messages.append(
            f"The files are of different bodies ({true.body_model} and {found.body_model}), "
            "whose joints lie a little differently."
        )
    metrics, blocks = METRICS["pose"], time_blocks(len(numbers))
    clusters = {name: cluster_values(m, errors[name], blocks) for name, m in metrics.items()}
    by_joint = 1000 * lengths(predicted.astype(float) - target).mean(axis=0)
    return Comparison(
        {name: pooled(metric, *clusters[name]) for name, metric in metrics.items()},
        {name: interval(metric, *clusters[name]) for name, metric in metrics.items()},
        len(numbers),
        len(absent),
        {JOINT_NAMES[j]: float(mm) for j, mm in zip(true.joint_index, by_joint, strict=True)},
        numbers[np.argsort(-errors["mpjpe_mm"], kind="stable")[:5]].tolist(),
        messages,
    )


def _read_track(path: Path, is_truth: bool = False) -> _Track:
    """With frames and joints in rising order. A truth without frame numbers has every frame."""
    arrays = read_arrays(path, {"version", *_Track._fields}, MAX_LABELS_BYTES)
    if "version" in arrays:
        require_version(path, arrays["version"].squeeze().tolist(), LABELS_VERSION)
    if is_truth and "joints" in arrays:
        arrays.setdefault("frame", np.arange(len(np.atleast_1d(arrays["joints"]))))
    try:
        if lacking := [name for name in ("frame", "joints") if name not in arrays]:
            raise ValueError(f"it lacks '{lacking[0]}'")
        frame = frame_numbers(arrays["frame"])
        numbers, order, counts = np.unique(frame, return_index=True, return_counts=True)
        if (counts > 1).any():
            raise ValueError(f"it has frame {numbers[counts.argmax()]} more than once")
        index = arrays.get("joint_index", np.arange(24))
        known = set(index.ravel().tolist()) & set(range(24))
        if index.shape != (len(known),) or not known >= set(HIPS):
            raise ValueError("'joint_index' must list distinct SMPL joints, with both hips")
        joints = shaped("joints", arrays["joints"], (len(frame), len(index), 3))
        accepted = arrays.get("accepted", np.ones(len(frame), bool))
        if accepted.shape != frame.shape or accepted.dtype.kind not in "biuf":
            raise ValueError("'accepted' is not one boolean for each frame")
    except ValueError as error:
        raise PhspdError(
            f"{path} cannot be compared: {error}. It needs 'frame' (T) and 'joints' (T, 24, 3)."
        ) from error
    joints, body = joints[order][:, index.argsort()], str(arrays.get("body_model", ""))
    return _Track(numbers, joints, np.sort(index).astype(int), accepted[order].astype(bool), body)
