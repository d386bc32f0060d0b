"""Annotate one take: calibrated RGB-D in, a folder of labels, quality and pictures out."""

import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from phspd.annotation.fit_pictures import draw_fit
from phspd.annotation.job import Job, open_job
from phspd.annotation.quality import QUALITY_FILE, judge, write_quality
from phspd.annotation.recipes.checkpoints import Checkpoints
from phspd.annotation.recipes.fit import Fit
from phspd.annotation.recipes.tuned import run_tuned
from phspd.annotation.settings import AnnotationSettings
from phspd.body.girths import measure_body
from phspd.errors import PhspdError
from phspd.files import write_json
from phspd.progress import progress
from phspd.storage.annotation_record import ANNOTATION_FILE, ANNOTATION_VERSION
from phspd.storage.labels import LABELS_FILE, Labels, write_labels
from phspd.storage.rig_file import write_rig
from phspd.storage.take import Take


@dataclass(frozen=True)
class Annotation:
    labels: Labels
    reasons: list[str]
    """Why each frame was rejected; empty for an accepted one."""
    girths: dict[str, float]
    """Metres, on the body under its clothes."""
    notes: list[str]
    """What was corrected or could not be checked."""
    problems: list[str]
    """One message for each file that was missing or damaged."""
    pictures: list[Path]
    seconds: float


def annotate(
    take: Take,
    out: Path | str,
    settings: AnnotationSettings | None = None,
    show_progress: bool = False,
) -> Annotation:
    """Write `out`. If the rig needs correcting, `take.rig` becomes the corrected one.

    A run that was interrupted resumes when it is repeated.
    """
    started, out, settings = time.perf_counter(), Path(out), settings or AnnotationSettings()
    if (out / "rig.json").exists() and not (out / ANNOTATION_FILE).exists():
        raise PhspdError(f"{out} has a rig.json that labels would overwrite. Choose another --out.")
    with open_job(take, settings, out / "keypoints") as job:
        run = run_tuned
        if settings.recipe == "paper":
            from phspd.annotation.recipes.paper import run_paper as run
        # Each frame counts twice: once read, once fitted.
        with progress(f"Annotating {take.name}", 2 * len(job.frames), show_progress) as advance:
            fit = run(job, out / ".unfinished", advance)
        doubt, reasons = judge(fit.per_frame)
        labels = _labels(job, fit, accepted=doubt < 1)
        girths = measure_body(job.body, torch.from_numpy(fit.betas))
        problems = sorted(job.observer.problems)

        write_json(out / ANNOTATION_FILE, _record(job, fit, girths, problems))
        write_rig(out / "rig.json", take.rig)
        write_quality(out / QUALITY_FILE, job.frames, fit.per_frame, doubt, reasons)
        extra = {name: fit.per_frame[name] for name in ("frame_betas",) if name in fit.per_frame}
        write_labels(out / LABELS_FILE, labels, **extra)
        Checkpoints.discard(out / ".unfinished")
        pictures = draw_fit(job, fit, doubt, out / "pictures")
    seconds = time.perf_counter() - started
    return Annotation(labels, reasons, girths, job.notes, problems, pictures, seconds)


def _labels(job: Job, fit: Fit, accepted: np.ndarray) -> Labels:
    floor = job.observer.floor
    return Labels(
        body_model=job.body.identity,
        frame=job.frames,
        time=job.take.label_times(job.frames),
        betas=fit.betas,
        pose=fit.per_frame["pose"],
        transl=fit.per_frame["transl"],
        joints=fit.per_frame["joints"],
        accepted=accepted,
        seen=fit.per_frame["seen"],
        clothing=fit.clothing,
        up=None if floor is None else floor.up,
        floor_height=None if floor is None else floor.height,
    )


def _record(job: Job, fit: Fit, girths: dict[str, float], problems: list[str]) -> dict[str, object]:
    take, body = job.take, job.settings.body
    lags = -np.median(fit.per_frame["offsets"], axis=0).astype(float)
    return {
        "version": ANNOTATION_VERSION,
        "take": str(take.path.resolve()),
        "name": take.name,
        "body": None if body is None else str(body.resolve()),
        "recipe": job.settings.recipe,
        "keypoints": job.keypoints,
        "devices": take.rig.devices,
        "lags_s": {
            camera.name: round(lag, 5) + 0.0
            for camera, lag in zip(take.rig.of_kind("depth"), lags.tolist(), strict=True)
        },
        "girths_m": {name: round(metres, 4) for name, metres in girths.items()},
        "notes": job.notes,
        "problems": problems,
    }
