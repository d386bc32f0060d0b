"""What the page draws of one frame: the body over each view, among the points, and the normals."""

from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from phspd.annotation.export.clip import Clip, interpolate, upright_transform
from phspd.annotation.export.source import Source
from phspd.annotation.pictures import KINDS, draw_close_up
from phspd.annotation.review.cloud import compare_with_body, points_around
from phspd.annotation.review.tiles import Tile, normals_tile, packed, picture_tile, unreadable_tile
from phspd.errors import PhspdError, UnreadableFrameError
from phspd.geometry.camera import Camera, transform_points
from phspd.geometry.mesh import vertex_normals
from phspd.storage.arrays import read_arrays
from phspd.storage.normal_maps import NormalsFolder

FRAMING_ROWS = 3
"""Close-ups hold the joints of this many frames either way, so that they do not shake."""
SAME_TIME_S = 1e-3
_FLESH_M = 0.13 * np.vstack([np.eye(3), -np.eye(3)])
_NO_POINTS = np.zeros((0, 4))


class Scene:
    """With no take, only the body is drawn and `problem` says why. Threads may share a scene."""

    def __init__(self, source: Source, fitted: np.ndarray, automatic: np.ndarray, normals: Path):
        if not fitted.any():
            raise PhspdError(f"{source.path} has no body in any frame. See why in quality.csv.")
        self._source, self._normals = source, NormalsFolder(normals)
        trusted = automatic if automatic.any() else fitted
        self._labels = labels = replace(source.labels, accepted=trusted).select(fitted)
        self._all = Clip.of(source.body, labels)
        self._trusted = Clip.of(source.body, labels.select(labels.accepted))
        # The paper's recipe fits a shape to each frame.
        own = read_arrays(source.path, {"frame_betas"}).get("frame_betas")
        self._shapes = np.tile(labels.betas, (len(labels), 1)) if own is None else own[fitted]
        self._T_upright_world = upright_transform(labels, source.body, "y")
        self._faces = source.body.faces.int().numpy()
        self._instants: dict[Camera, np.ndarray] = {}
        self.problem = ""
        try:
            self._instants = {
                camera: source.exposure_times(camera, labels.frame, self._all)
                for camera in self._cameras_with_images()
            }
        except PhspdError as error:
            self.problem = f"No images or points are shown. {error}"

    def describe(self) -> dict[str, Any]:
        """What holds for every frame."""
        return {
            "take": str(self._source.take.path) if self._instants else "",
            "rate": self._source.rate,
            "faces": packed(self._faces, "<u4"),
            "cameras": [
                {"name": c.name, "kind": c.kind, "position": self._upright(c.position).tolist()}
                for c in self._instants
            ],
            "hasNormals": self._normals.normal_map_file(0).parent.is_dir(),
        }

    def draw(self, frame: int, pool: Executor, overlay: bool = True) -> dict[str, Any]:
        """A frame with no body is shown without one, around the nearest frame that has one."""
        normals = pool.submit(normals_tile, self._normals, frame)
        row = int(np.abs(self._labels.frame - frame).argmin())
        has_body, framing = self._labels.frame[row] == frame, self._framing(row)
        clip = self._at_each_instant(row)
        naked, dressed = clip.vertices(slice(None)), self._upright(clip.vertices(slice(None), True))
        drawn = naked if has_body and overlay else naked * np.nan

        def view(camera: Camera, body: np.ndarray, seen: np.ndarray) -> tuple[Tile, np.ndarray]:
            take = self._source.take
            if frame not in take.frames_of(camera):
                return {"missing": "No image of this frame"}, _NO_POINTS
            try:
                tile = picture_tile(draw_close_up(take, camera, frame, body, self._faces, framing))
                if camera.kind != "depth":
                    return tile, _NO_POINTS
                points = points_around(
                    camera, take.depth(camera, frame), self._T_upright_world, dressed[0]
                )
            except UnreadableFrameError as error:
                return unreadable_tile(error), _NO_POINTS
            return tile, np.column_stack(compare_with_body(points, seen, dressed[0]))

        views = pool.map(view, self._instants, drawn[1:], dressed[1:])
        body = self._upright(naked[0])
        mesh = {
            "centre": self._upright(self._labels.joints[row, 0]).tolist(),
            "vertices": packed(body, "<f4") if has_body else "",
            "normals": packed(127 * vertex_normals(body, self._faces), "i1"),
        }
        finished = list(views)
        return mesh | {
            "views": [tile for tile, _ in finished],
            "points": packed(np.vstack([_NO_POINTS, *(points for _, points in finished)]), "<f4"),
            "normalMap": normals.result(),
        }

    def _cameras_with_images(self) -> list[Camera]:
        take, labels = self._source.take, self._labels
        if not np.allclose(take.label_times(labels.frame), labels.time, rtol=0, atol=SAME_TIME_S):
            raise PhspdError(
                f"{take.path} has other times than these labels, so it is another recording or "
                "has changed. Give the right one with --from TAKE, or annotate it again."
            )
        by_kind = (camera for kind in KINDS for camera in take.rig.of_kind(kind))
        return [camera for camera in by_kind if len(take.frames_of(camera))]

    def _at_each_instant(self, row: int) -> Clip:
        """The label itself, then the body when each camera exposed that frame."""
        clip = self._trusted  # a lost frame next door must not drag this one off its images
        times = np.array([t[row] for t in (self._labels.time, *self._instants.values())])
        if not self._labels.accepted[row]:  # nor may good neighbours hide this one's fault
            clip, times = self._all, np.full_like(times, times[0])
        frames = np.full(len(times), self._labels.frame[row])
        return replace(interpolate(clip, times, clip.time, frames), betas=self._shapes[row])

    def _framing(self, row: int) -> np.ndarray:
        near = np.arange(max(row - FRAMING_ROWS, 0), min(row + FRAMING_ROWS + 1, len(self._labels)))
        joints = self._labels.joints[near[self._labels.accepted[near] | (near == row)]]
        return (joints.reshape(-1, 1, 3) + _FLESH_M).reshape(-1, 3)

    def _upright(self, points: np.ndarray) -> np.ndarray:
        return transform_points(self._T_upright_world, points)
