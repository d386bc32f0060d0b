"""Which frames to trust, judged from each fit's own evidence."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from phspd.body.skeleton import LIMB_JOINTS, PARENTS
from phspd.fitting.assessment import REGIONS, Assessment, by_region, joint_spreads
from phspd.fitting.first_guess import LIMBS
from phspd.fitting.problem import Problem
from phspd.storage.tables import write_table

QUALITY_FILE = "quality.csv"
Measures = Mapping[str, np.ndarray]

_SEEN_SHARE = 0.0025
_MOST_BORROWED_DOUBT = 2.5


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
        "stray": by_region(found.stray),
        "confirmation": found.confirmation,
        "jump": found.jump,
        "spread": joint_spreads(problem)[:, LIMB_JOINTS],
        "seen": on_bones > _SEEN_SHARE,
    }
    return {name: values.cpu().numpy() for name, values in measures.items()}


def judge(measures: Measures) -> tuple[np.ndarray, list[str]]:
    """Each frame's doubt, which rejects it from 1 up, and the reason for each rejection."""
    doubts = _doubts(measures)
    table, names = np.stack(list(doubts.values()), axis=1), list(doubts)
    own = table.max(1)
    # Faults last a few frames, so a weak sign counts for more beside a strong one.
    padded = np.pad(own, 1)
    beside = np.maximum(padded[:-2], padded[2:]).clip(max=_MOST_BORROWED_DOUBT)
    doubt = np.maximum(own, np.sqrt(own * beside))
    return doubt, [names[k] if d >= 1 else "" for k, d in zip(table.argmax(1), doubt, strict=True)]


def _doubts(measures: Measures) -> dict[str, np.ndarray]:
    """By reason, each scaled so that 1 is enough to reject."""
    views, distance = measures["views"], np.nan_to_num(measures["distance"])
    stray = measures["stray"] / np.maximum(views, 1)[:, None]
    usual_distance = np.median(distance[views > 0]) if views.any() else 0.0
    doubts = {
        "no view shows the person": 9.0 * (views == 0),
        "the body is far from the points": np.maximum(
            distance / 0.015, (distance - usual_distance) / 0.003
        ),
        "the body is in space seen to be empty": stray.sum(1) / 4.5,
        "the views leave a joint undetermined": measures["spread"].max(1) / 0.07,
    }
    for column, region in enumerate(REGIONS):
        unexplained = measures["unexplained"][:, column]
        if region not in LIMBS:
            doubts[f"points near the {region} are unexplained"] = unexplained / 0.15
            continue
        # Keypoints that agree excuse a limb: it may be fast, or be holding something.
        alone = 1 / (measures["confirmation"][:, column] + 0.5)
        doubts[f"points near the {region} are unexplained"] = alone * unexplained / 0.02
        doubts[f"the {region} is in space seen to be empty"] = alone * stray[:, column] / 1.5
        doubts[f"the {region} jumps"] = alone * measures["jump"][:, column] / 0.22
    return doubts


def write_quality(path: Path, frames: np.ndarray, measures: Measures) -> None:
    doubt, reasons = judge(measures)
    columns = {
        "frame": frames.tolist(),
        "accepted": [int(not reason) for reason in reasons],
        "reason": reasons,
        "doubt": doubt.astype(float).round(3).tolist(),
        "views": measures["views"].tolist(),
        "keypoints": measures["keypoints"].tolist(),
        "median_distance_mm": (1e3 * measures["distance"].astype(float)).round(2).tolist(),
        "unexplained_share": measures["unexplained"].sum(1).astype(float).round(4).tolist(),
        "in_empty_space": measures["stray"].sum(1).astype(int).tolist(),
        "unseen_joints": (~measures["seen"]).sum(1).tolist(),
    }
    write_table(path, list(columns), zip(*columns.values(), strict=True))
