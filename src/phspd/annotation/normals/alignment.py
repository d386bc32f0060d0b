"""The last millimetres of calibration, measured on the person.

A good calibration still leaves depth views a few millimetres apart, and the person two or three
pixels from where the target camera has them. That alone would cost several degrees.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import permutations

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial import cKDTree
from threadpoolctl import threadpool_limits

from phspd.annotation.normals.measuring import FrameViews, Measurer, joined_views
from phspd.annotation.normals.surfels import Surfels
from phspd.cores import tensor_threads
from phspd.errors import UnreadableFrameError
from phspd.geometry.camera import Camera
from phspd.geometry.mesh import unit
from phspd.polarization.mosaic import split_mosaic

SAMPLED_FRAMES = 6
PAIR_REACH_M = 0.025
PAIR_SCATTER_M = 0.005
SAMPLES_PER_VIEW = 800
SHIFT_REACH_M = 0.022
"""How far the outline is looked for, at the person's distance."""
CLEAR_PEAK = 1.5
"""An outline scores two to three times the median shift's contrast, and clutter about once."""
EDGE_ON_COSINE = 0.07
LEAST_RIM_SURFELS = 50


@dataclass(frozen=True)
class Alignment:
    views_m: dict[str, np.ndarray] = field(default_factory=dict)
    """By depth camera, a translation of its points in the world."""
    images_px: dict[str, np.ndarray] = field(default_factory=dict)
    """By camera, columns and rows added to what is drawn into it."""


def align_take(measurer: Measurer, cameras: Sequence[Camera]) -> Alignment:
    """From a few frames spread over the take, for which the first camera has images if any."""
    take, frames = measurer.take, measurer.labels.frame
    rows = np.flatnonzero(np.isin(frames, take.frames_of(cameras[0])))
    rows = rows if len(rows) else np.arange(len(frames))
    sampled = [part[len(part) // 2] for part in np.array_split(rows, SAMPLED_FRAMES) if len(part)]

    def measure(row: int) -> tuple[int, FrameViews, dict[str, Surfels]]:
        frame = measurer.read(row)
        return int(frames[row]), frame, measurer.surfels(frame, cameras[0])

    def align_image(camera: Camera) -> np.ndarray:
        pairs = []
        for number, frame, views in samples:
            with suppress(UnreadableFrameError):
                grey = _grey(camera, take.read(camera, number))
                instants = frame.instants[cameras[0].name], frame.instants[camera.name]
                pairs.append((measurer.carry(joined_views(views, shifts), *instants), grey))
        return image_shift(camera, pairs) if pairs else np.zeros(2)

    pictured = [camera for camera in cameras if camera.kind in ("polarization", "color")]
    with threadpool_limits(1, "blas"), tensor_threads() as pool:
        samples = [sample for sample in pool.map(measure, sampled) if sample[2]]
        shifts = view_shifts([views for _, _, views in samples])
        found = zip(pictured, pool.map(align_image, pictured), strict=True)
        return Alignment(shifts, {camera.name: shift for camera, shift in found})


def _grey(camera: Camera, image: np.ndarray) -> np.ndarray:
    if camera.kind == "polarization":
        return split_mosaic(image).mean(axis=0, dtype=np.float32)
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def view_shifts(frames: list[dict[str, Surfels]]) -> dict[str, np.ndarray]:
    """For each depth camera, the world translation that best lays its surface on the others'."""
    names = list(dict.fromkeys(name for views in frames for name in views))
    rows, gaps = [np.zeros((0, len(names), 3))], [np.zeros(0)]
    for views in frames:
        trees = {n: cKDTree(s.points, balanced_tree=False) for n, s in views.items()}
        for a, b in permutations(views, 2):
            own = views[a][np.arange(0, len(views[a]), len(views[a]) // SAMPLES_PER_VIEW + 1)]
            distance, nearest = trees[b].query(own.points, distance_upper_bound=PAIR_REACH_M)
            paired = np.flatnonzero(np.isfinite(distance))
            own, other = own[paired], views[b][nearest[paired]]
            normal, offset = unit(own.facing + other.facing), other.points - own.points
            gap = (normal * offset).sum(1)
            # A pair that lies apart along the surface is at the edge of what one view sees.
            keep = (own.facing * other.facing).sum(1) > 0.85
            keep &= distance[paired] ** 2 - gap**2 < other.spacing**2
            row = np.zeros((keep.sum(), len(names), 3))
            row[:, names.index(a)], row[:, names.index(b)] = normal[keep], -normal[keep]
            rows.append(row)
            gaps.append(gap[keep])
    gap, shifts = np.concatenate(gaps), np.zeros(3 * len(names))
    design = np.concatenate(rows).reshape(len(gap), len(shifts))
    for _ in range(4):
        weighted = design.T / (1 + ((design @ shifts - gap) / PAIR_SCATTER_M) ** 2)
        # The damping keeps the views' mean in place, and any view that overlaps with no other.
        shifts = np.linalg.solve(weighted @ design + 20 * np.eye(len(shifts)), weighted @ gap)
    return dict(zip(names, shifts.reshape(-1, 3).astype(np.float32), strict=True))


def image_shift(camera: Camera, frames: list[tuple[Surfels, np.ndarray]]) -> np.ndarray:
    """Columns and rows from where surfels project to where (H, W) grey images show the outline.

    It is zero unless the images show clearly where the outline is.
    """
    distance = np.median([np.linalg.norm(s.points.mean(0) - camera.position) for s, _ in frames])
    reach = int(np.clip(SHIFT_REACH_M * camera.K[0, 0] / distance, 3, 24))
    score = np.sum([_outline_score(camera, *frame, reach) for frame in frames], axis=0)
    row, column = np.unravel_index(score.argmax(), score.shape)
    clear = score.max() > CLEAR_PEAK * np.median(score)
    if not (clear and 0 < row < 2 * reach and 0 < column < 2 * reach):
        return np.zeros(2)
    lines = score[row, column - 1 : column + 2], score[row - 1 : row + 2, column]
    return np.array([column, row]) - reach + [(c - a) / (2 * (2 * b - a - c)) for a, b, c in lines]


def _outline_score(camera: Camera, surfels: Surfels, grey: np.ndarray, reach: int) -> np.ndarray:
    """For each shift, the image's contrast across the surfels that the camera sees edge-on."""
    sight = unit(surfels.points - camera.position.astype(np.float32))
    rim = surfels[np.flatnonzero(np.abs((sight * surfels.facing).sum(1)) < EDGE_ON_COSINE)]
    pixels, depth = camera.project(rim.points)
    across = camera.project(rim.points + 0.01 * rim.facing)[0] - pixels
    column, row = np.rint(pixels).astype(np.int64).T
    inside = (column >= reach) & (column < camera.width - reach) & (depth > 0)
    inside &= (row >= reach) & (row < camera.height - reach)
    if inside.sum() < LEAST_RIM_SURFELS:
        return np.zeros((2 * reach + 1,) * 2)
    across = across[inside] / np.linalg.norm(across[inside], axis=1, keepdims=True).clip(1e-6)
    column, row = column[inside], row[inside]
    top, left, side = row.min(), column.min(), 2 * reach + 1
    crop = grey[top - reach : row.max() + reach + 1, left - reach : column.max() + reach + 1]
    smooth = cv2.GaussianBlur(np.sqrt(crop.astype(np.float32)), (0, 0), 0.7)
    down, right = (
        sliding_window_view(slope, (side, side))[row - top, column - left]
        for slope in np.gradient(smooth)
    )
    contrast = np.abs(right * across[:, 0, None, None] + down * across[:, 1, None, None])
    # A faint edge counts like a strong one, and a side that is seen well does not drown the rest.
    usual = contrast.mean(axis=(1, 2), keepdims=True)
    sector = ((np.arctan2(across[:, 1], across[:, 0]) / (2 * np.pi) + 1) * 8 + 0.5).astype(int) % 8
    votes = 1 / np.sqrt(np.bincount(sector)[sector] + len(sector) / 40)
    return np.tensordot(votes, contrast / (usual + 0.3 * usual.mean() + 1e-9), 1)
