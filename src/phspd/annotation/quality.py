"""Which frames to trust, judged from each fit's own evidence."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from phspd.body.skeleton import LIMB_JOINTS, PARENTS
from phspd.fitting.assessment import REGIONS, assess, by_region, joint_spreads
from phspd.fitting.problem import Problem
from phspd.storage.tables import write_table

QUALITY_FILE = "quality.csv"
Measures = Mapping[str, np.ndarray]

_SEEN_SHARE = 0.0025


def measure_fit(problem: Problem) -> dict[str, np.ndarray]:
    """Per-frame arrays from which `judge` decides, and `seen` for each joint."""
    found = assess(problem)
    # A joint was seen if there are points on the bone above it or below it.
    on_bones = found.explained + found.explained[:, (0, *PARENTS[1:])]
    on_bones[:, REGIONS["trunk"]] = by_region(found.explained)[:, :1]
    measures = {
        "views": (problem.evidence.point_weights[..., 0] > 0).sum(1),
        "keypoints": (problem.evidence.keypoint_axes.flatten(3).any(-1)).any(1).sum(-1),
        "distance": found.distances.flatten(1).nanmedian(1).values,
        "explained": by_region(found.explained),
        "unexplained": by_region(found.unexplained),
        "stray": by_region(found.stray),
        "disagreement": found.disagreement,
        "jump": found.jump,
        "spread": joint_spreads(problem)[:, LIMB_JOINTS],
        "seen": on_bones > _SEEN_SHARE,
    }
    return {name: values.cpu().numpy() for name, values in measures.items()}


def judge(measures: Measures) -> tuple[np.ndarray, list[str]]:
    """Each frame's doubt, which rejects it from 1 up, and the reason for each rejection."""
    views = measures["views"]
    doubts = {
        "no view shows the person": 9.0 * (views == 0),
        "the body is far from the points": np.nan_to_num(measures["distance"]) / 0.02,
    }
    for column, region in enumerate(REGIONS):
        stray = measures["stray"][:, column] / np.maximum(views, 1)
        doubts[f"the {region} is in space seen to be empty"] = stray / 4
        doubts[f"points near the {region} are unexplained"] = (
            measures["unexplained"][:, column] / 0.08
        )
    table, names = np.stack(list(doubts.values()), axis=1), list(doubts)
    doubt = table.max(1)
    return doubt, [
        names[worst] if d >= 1 else "" for worst, d in zip(table.argmax(1), doubt, strict=True)
    ]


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
