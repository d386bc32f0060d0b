"""Which frames to trust, judged from each fit's own evidence."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter

from phspd.body.skeleton import LIMB_JOINTS, PARENTS
from phspd.fitting.assessment import REGIONS, Assessment, by_region, joint_spreads
from phspd.fitting.first_guess import LIMBS
from phspd.fitting.problem import Problem
from phspd.storage.tables import write_table

QUALITY_FILE = "quality.csv"
Measures = Mapping[str, np.ndarray]

_SEEN_SHARE = 0.0025
_MOST_BORROWED = 4.0
_USUAL_OVER_FRAMES = 45


def measure_fit(problem: Problem) -> dict[str, np.ndarray]:
    """Per-frame arrays from which `judge` decides, and `seen` for each joint."""
    found = Assessment(problem)
    # A joint was seen if there are points on the bone above it or below it.
    on_bones = found.explained + found.explained[:, (0, *PARENTS[1:])]
    on_bones[:, REGIONS["trunk"]] = by_region(found.explained)[:, :1]
    measures = {
        "views": (problem.evidence.point_weights[..., 0] > 0).sum(1),
        "keypoints": (problem.evidence.keypoint_axes.flatten(3).any(-1)).any(1).sum(-1),
        "distance": found.distances.flatten(1).nanmedian(1).values,
        "unexplained": by_region(found.unexplained),
        "view_misfit": found.view_misfit,
        "view_stray": found.view_stray,
        "confirmation": found.confirmation,
        "jump": found.jump,
        "spread": joint_spreads(problem)[:, LIMB_JOINTS],
        "seen": on_bones > _SEEN_SHARE,
    }
    return {name: values.cpu().numpy() for name, values in measures.items()}


def judge(measures: Measures) -> tuple[np.ndarray, list[str]]:
    """Each frame's doubt, which rejects it from 1 up, and the reason for each rejection.

    `measures` are those of `measure_fit`, and the fitted `joints`. Signs add up as errors do.
    """
    signs = _signs(measures)
    table, names = np.stack(list(signs.values()), axis=1) ** 2, list(signs)
    own = table.sum(1)
    # Faults last a few frames, and the middle of one can look right.
    padded = np.pad(own, 1)
    between = np.minimum(padded[:-2], padded[2:]).clip(max=_MOST_BORROWED)
    doubt = np.sqrt(own + between)
    names.append("the frames on both sides are doubtful")
    chief = np.column_stack([table, np.where(between > 4 * own, between, 0)]).argmax(1)
    return doubt, [names[k] if d >= 1 else "" for k, d in zip(chief, doubt, strict=True)]


def _usual(values: np.ndarray) -> np.ndarray:
    """What this person's clothes, these cameras and this action give anyway."""
    return median_filter(values, _USUAL_OVER_FRAMES, mode="reflect", axes=0)


def _excess(values: np.ndarray, times: float = 1.0) -> np.ndarray:
    return (values - times * _usual(values)).clip(min=0)


def _signs(measures: Measures) -> dict[str, np.ndarray]:
    """By reason, each scaled so that 1 is enough to reject.

    The scales were fitted to the errors of damaged studio takes.
    """
    views, confirmation = measures["views"], measures["confirmation"]
    stray = measures["view_stray"].sum(1) / np.maximum(views, 1) ** 0.75
    # Something held before a camera also fits badly, but the camera does not see past the body.
    conflict = np.sqrt(_excess(measures["view_misfit"]) * _excess(measures["view_stray"]))
    signs = {
        "no view shows the person": 9.0 * (views == 0),
        "the body is far from the points": (np.nan_to_num(measures["distance"]) / 0.015) ** 3,
        "one view contradicts the body": conflict.max(1) / 2.3,
        "the body is in space seen to be empty": stray / 6,
        "the views leave joints undetermined": measures["spread"].mean(1) / 0.033,
    }
    # Keypoints that agree excuse a limb: it may be fast, or be holding something.
    alone, jumps = 1 / (confirmation + 0.5), measures["jump"]
    hidden = (1 - confirmation / _usual(confirmation).clip(min=0.1)).clip(min=0)
    unusual_jumps, speeds = _excess(jumps, 2), _speeds(measures["joints"])
    for column, region in enumerate(REGIONS):
        unexplained, jump = measures["unexplained"][:, column], unusual_jumps[:, column] / 0.34
        if region in LIMBS:
            unexplained = 3 * alone[:, column] * unexplained
            jump = np.hypot(jump, alone[:, column] * jumps[:, column] / 0.36)
            speed = speeds[:, LIMBS[region][0][-1]]
            signs[f"the {region} is hidden while it moves"] = hidden[:, column] * speed / 0.39
        signs[f"points near the {region} are unexplained"] = (unexplained / 0.15) ** 2
        signs[f"the {region} jumps"] = jump
    return signs


def _speeds(joints: np.ndarray) -> np.ndarray:
    """(T, 24) metres a frame, over a few frames."""
    steps = np.linalg.norm(np.diff(joints, axis=0, prepend=joints[:1]), axis=-1)
    return gaussian_filter1d(steps, 2, axis=0)


def write_quality(
    path: Path, frames: np.ndarray, measures: Measures, doubt: np.ndarray, reasons: list[str]
) -> None:
    columns = {
        "frame": frames.tolist(),
        "accepted": [int(not reason) for reason in reasons],
        "reason": reasons,
        "doubt": doubt.astype(float).round(3).tolist(),
        "views": measures["views"].tolist(),
        "keypoints": measures["keypoints"].tolist(),
        "median_distance_mm": (1e3 * measures["distance"].astype(float)).round(2).tolist(),
        "unexplained_share": measures["unexplained"].sum(1).astype(float).round(4).tolist(),
        "in_empty_space": measures["view_stray"].sum(1).astype(int).tolist(),
        "unseen_joints": (~measures["seen"]).sum(1).tolist(),
    }
    write_table(path, list(columns), zip(*columns.values(), strict=True))
