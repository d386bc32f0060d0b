"""Check the rig against the surveyed body, and carry a correction into the evidence."""

from dataclasses import replace

import numpy as np
import torch

from phspd.annotation.job import Job
from phspd.calibration.refinement import BodyView, check_rig, move_points
from phspd.fitting.assessment import Assessment
from phspd.fitting.evidence import Evidence
from phspd.fitting.problem import Problem
from phspd.fitting.solver import refit_shape
from phspd.geometry.rig import Rig

_MOST_ROUNDS = 3
_MOST_FRAMES = 16
_SMALL_MOVE_M = 0.015
"""After a correction this small, a second check would find nothing."""


def correct_rig(job: Job, problem: Problem) -> None:
    """Alternate between the rig and the body. Changes `job.take.rig`, `job.notes` and `problem`."""
    original = job.take.rig
    for _ in range(_MOST_ROUNDS):
        check = check_rig(job.take.rig, _body_views(job.take.rig, problem), original)
        if not check.changed:
            break
        problem.evidence = as_seen_by(check.rig, job.take.rig, problem.evidence)
        job.take.rig = check.rig
        if max(correction.move_m for correction in check.corrections) < _SMALL_MOVE_M:
            break
        refit_shape(problem)
    job.notes.extend(check.messages)


def as_seen_by(new: Rig, old: Rig, evidence: Evidence) -> Evidence:
    """The evidence as it would have been gathered with the `new` calibration."""
    points, keypoints, projection = (
        values.cpu().numpy().copy()
        for values in (evidence.points.mT, evidence.keypoints, evidence.clearance_projection)
    )
    for view, before in enumerate(old.of_kind("depth")):
        after = new[before.name]
        points[:, view] = move_points(points[:, view], before, after)
        keypoints[:, view] = move_points(keypoints[:, view], before, after)
        projection[:, view] @= before.T_world_camera @ after.T_camera_world
    device = evidence.points.device
    return replace(
        evidence,
        points=torch.as_tensor(np.nan_to_num(points), device=device).mT.contiguous(),
        keypoints=torch.as_tensor(np.nan_to_num(keypoints), device=device),
        clearance_projection=torch.as_tensor(projection, device=device),
    )


def _body_views(rig: Rig, problem: Problem) -> list[BodyView]:
    matches, evidence = Assessment(problem).matches, problem.evidence
    points, gap, normals = (
        t.mT.cpu().numpy() for t in (evidence.points, matches.gap, matches.normals)
    )
    rest = problem.figure.surface[matches.site, :3].cpu().numpy()
    present = (evidence.point_weights[..., 0] * problem.shared_weights() > 0).cpu().numpy()
    frames = np.unique(np.linspace(0, len(evidence) - 1, _MOST_FRAMES).round().astype(int))
    return [
        BodyView(camera.name, t, points[t, c], points[t, c] + gap[t, c], normals[t, c], rest[t, c])
        for t in frames.tolist()
        for c, camera in enumerate(rig.of_kind("depth"))
        if present[t, c]
    ]
