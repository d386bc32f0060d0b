"""The paper's recipe over a take, judged by the same measures as the tuned one."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy.ndimage import distance_transform_edt

from phspd.annotation.evidence.observation import CHUNK_FRAMES, Observation
from phspd.annotation.evidence.person import PersonPixels
from phspd.annotation.job import Job
from phspd.annotation.quality import measure_fit
from phspd.annotation.recipes.checkpoints import Checkpoints
from phspd.annotation.recipes.fit import Arrays, Fit, joined
from phspd.annotation.recipes.paper_frame import MIN_KEYPOINTS, PaperRecipe
from phspd.annotation.recipes.survey import gatherer_of
from phspd.errors import PhspdError
from phspd.fitting.mannequin import Mannequin, mannequin_of
from phspd.fitting.parameters import pack
from phspd.fitting.problem import Problem
from phspd.fitting.timeline import Timeline
from phspd.geometry.camera import Camera

People = dict[Camera, dict[int, PersonPixels]]


def run_paper(job: Job, checkpoints: Path, advance: Callable[[int], None]) -> Fit:
    recipe, source = PaperRecipe(job.body, job.device), job.new_source()
    mannequin = mannequin_of(job.body, torch.device("cpu"))
    kept = Checkpoints(checkpoints, job, np.zeros(0))

    def fit_chunk(frames: np.ndarray) -> Arrays:
        (seen,) = job.observer.observe(frames, source, lambda observation: observation)
        cameras = job.take.rig.of_kind("depth")
        people = dict(zip(cameras, job.pool.map(seen.person, cameras), strict=True))
        fit_row = partial(_fit_frame, job, recipe, mannequin, seen, people)
        # Frames are independent, so each core takes its own.
        return joined(list(job.pool.map(fit_row, range(len(frames)))))

    parts = []
    for start in range(0, len(job.frames), CHUNK_FRAMES):
        frames = job.frames[start : start + CHUNK_FRAMES]
        parts.append(kept.part(start, partial(fit_chunk, frames)))
        advance(2 * len(frames))
    per_frame = joined(parts)
    fitted = per_frame.pop("fitted")
    if not fitted.any():
        raise PhspdError(f"Nobody was found in {job.take.path}. Check the take and --frames.")
    (nearest,) = distance_transform_edt(~fitted, return_distances=False, return_indices=True)
    for name in ("pose", "transl", "joints", "frame_betas"):
        per_frame[name] = per_frame[name][nearest]
    per_frame["views"] *= fitted
    return Fit(np.median(per_frame["frame_betas"][fitted], axis=0), None, per_frame)


def _fit_frame(
    job: Job, recipe: PaperRecipe, mannequin: Mannequin, seen: Observation, people: People, row: int
) -> Arrays:
    found = {
        c: rows[row].points for c, rows in people.items() if row in rows and len(rows[row].points)
    }
    keypoints, confidence = seen.keypoints.fused[row], seen.keypoints.fused_confidence[row]
    known = np.count_nonzero(confidence * np.isfinite(keypoints[:, 0]))
    fitted = bool(found) and known >= MIN_KEYPOINTS
    betas, pose, transl = np.zeros(min(10, job.body.num_betas)), np.zeros((24, 3)), np.zeros(3)
    if fitted:
        points, positions = np.concatenate([*found.values()]), np.array([c.position for c in found])
        with torch.enable_grad():
            betas, pose, transl = recipe.fit_frame(keypoints, confidence, points, positions)
    shape, turns, shift = (torch.tensor(v[None]).float() for v in (betas, pose, transl))

    evidence = gatherer_of(job)(seen.only(row))
    in_step = torch.zeros_like(evidence.offsets)
    timeline = Timeline.of(evidence.times.numpy(), torch.device("cpu"))
    figure = mannequin.naked(shape[0])
    problem = Problem(evidence, timeline, figure, pack(turns, shift), in_step, None, None)
    return {
        "pose": turns.numpy(),
        "transl": shift.numpy(),
        "joints": job.body.skeleton(shape, turns, shift).joints.numpy(),
        "frame_betas": shape.numpy(),
        "offsets": in_step[:, : len(people)].numpy(),
        "fitted": np.array([fitted]),
        **measure_fit(problem),
    }
