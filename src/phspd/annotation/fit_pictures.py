"""A few frames of a finished fit, drawn over their views."""

from pathlib import Path

import numpy as np
import torch

from phspd.annotation.job import Job
from phspd.annotation.pictures import draw_views
from phspd.annotation.recipes.fit import Fit
from phspd.fitting.parameters import pack, plus, unpack
from phspd.fitting.timeline import Timeline
from phspd.storage.images import write_image


def draw_fit(job: Job, fit: Fit, doubt: np.ndarray, folder: Path) -> list[Path]:
    """The most doubtful frame, then others spread over the take, in place of any earlier ones."""
    for stale in folder.glob("[0-9]" * 6 + ".jpg"):
        stale.unlink()
    count, shown = job.settings.pictures, np.flatnonzero(fit.per_frame["views"])
    if not count or not len(shown):
        return []
    spread = shown[np.linspace(0, len(shown) - 1, count + 1)[1:-1].astype(int)]

    def draw(row: int) -> Path:
        frame, bodies = int(job.frames[row]), _bodies_by_camera(job, fit, row)
        path = folder / f"{frame:06d}.jpg"
        write_image(path, draw_views(job.take, frame, bodies, job.body.faces.numpy()))
        return path

    return list(job.pool.map(draw, sorted({shown[doubt[shown].argmax()], *spread})))


def _bodies_by_camera(job: Job, fit: Fit, row: int) -> dict[str, np.ndarray]:
    """Vertices at the label's time, then at each depth camera's own."""
    around, own = slice(max(row - 2, 0), row + 3), min(row, 2)
    arrays = fit.per_frame
    table = pack(*(torch.from_numpy(arrays[name][around]) for name in ("pose", "transl")))
    timeline = Timeline.of(job.take.label_times(job.frames[around]), table.device)
    offsets = torch.from_numpy(np.pad(arrays["offsets"][around], ((0, 0), (1, 0))))
    instants = plus(table[:, None], timeline.position(offsets) @ timeline.differences(table))[own]
    betas = arrays["frame_betas"][row] if "frame_betas" in arrays else fit.betas
    vertices = job.body(torch.from_numpy(betas), *unpack(instants)).vertices.contiguous().numpy()
    names = ["", *(camera.name for camera in job.take.rig.of_kind("depth"))]
    return dict(zip(names, vertices, strict=True))
