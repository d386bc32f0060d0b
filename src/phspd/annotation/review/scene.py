"""What the page draws of one frame: the body over each view, among the points, and the normals."""

from base64 import b64encode
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from phspd.annotation.export.clip import Clip, upright_transform
from phspd.annotation.export.source import Source
from phspd.annotation.pictures import KINDS, TILE_HEIGHT, TILE_WIDTH, draw_close_up
from phspd.annotation.review.cloud import compare_with_body, points_around
from phspd.errors import PhspdError, UnreadableFrameError
from phspd.geometry.camera import Camera, transform_points
from phspd.geometry.mesh import vertex_normals
from phspd.polarization.pictures import draw_normals
from phspd.storage.arrays import read_arrays
from phspd.storage.images import encode_image
from phspd.storage.normal_maps import NormalsFolder, bounding_box, box_slices, read_normal_map
from phspd.storage.take import Take

JPEG_QUALITY = 88
FRAMING_ROWS = 6
"""Close-ups hold the joints of this many frames either way, so that they do not shake."""
SAME_TIME_S = 1e-3
_FLESH_M = 0.13 * np.vstack([np.eye(3), -np.eye(3)])


class Scene:
    """With no take, only the body is drawn and `problem` says why. Threads may share a scene."""

    def __init__(self, source: Source, fitted: np.ndarray, automatic: np.ndarray, normals: Path):
        if not fitted.any():
            raise PhspdError(f"{source.path} has no body in any frame. See why in quality.csv.")
        self._source, self._normals = source, NormalsFolder(normals)
        self._labels = replace(source.labels, accepted=automatic).select(fitted)
        self._own_betas = read_arrays(source.path, {"frame_betas"}).get("frame_betas")
        if self._own_betas is not None:  # the paper's recipe fits a shape to each frame
            self._own_betas = self._own_betas[fitted]
        trusted = self._labels.accepted | (not self._labels.accepted.any())
        self._all = Clip.of(source.body, self._labels)
        self._trusted = Clip.of(source.body, self._labels.select(trusted))
        self._T_upright_world = upright_transform(
            replace(self._labels, accepted=trusted), source.body, "y"
        )
        self._faces = source.body.faces.int().numpy()
        self.take: Take | None = None
        self.cameras: list[Camera] = []
        self.problem = ""
        try:
            self.take = take = self._matching_take()
            by_kind = (camera for kind in KINDS for camera in take.rig.of_kind(kind))
            self.cameras = [camera for camera in by_kind if len(take.frames_of(camera))]
        except PhspdError as error:
            self.problem = f"No images or points are shown. {error}"

    def describe(self) -> dict[str, Any]:
        """What holds for every frame."""
        upright = [transform_points(self._T_upright_world, c.position) for c in self.cameras]
        return {
            "take": str(self.take.path) if self.take else "",
            "rate": self._source.rate,
            "faces": _packed(self._faces, "<u4"),
            "cameras": [
                {"name": camera.name, "kind": camera.kind, "position": position.tolist()}
                for camera, position in zip(self.cameras, upright, strict=True)
            ],
            "hasNormals": self._normals.description() is not None,
        }

    def draw(self, frame: int, pool: Executor, overlay: bool = True) -> dict[str, Any]:
        """A frame with no body is shown without one, around the nearest frame that has one."""
        row = int(np.abs(self._labels.frame - frame).argmin())
        has_body = self._labels.frame[row] == frame
        # A lost frame next door must not drag a good frame's body off its images.
        clip = self._trusted if self._labels.accepted[row] else self._all
        shape = self._labels.betas if self._own_betas is None else self._own_betas[row]
        clip, still = replace(clip, betas=shape), replace(self._all, betas=shape)
        body = self._upright(still.vertices(slice(row, row + 1))[0])
        dressed = self._upright(still.vertices(slice(row, row + 1), clothed=True)[0])
        framing = self._framing(row)

        def view(camera: Camera) -> tuple[dict[str, str], np.ndarray]:
            take, points = self._source.take, np.zeros((0, 4))
            if frame not in take.frames_of(camera):
                return {"missing": "No image of this frame"}, points
            try:
                seen = self._source.as_seen_by(camera, np.array([frame]), clip)
                drawn = seen.vertices(slice(None))[0] if has_body and overlay else body * np.nan
                tile = draw_close_up(take, camera, frame, drawn, self._faces, framing)
                if camera.kind == "depth":
                    depth = take.depth(camera, frame)
                    found = points_around(camera, depth, self._T_upright_world, dressed)
                    then = self._upright(seen.vertices(slice(None), clothed=True)[0])
                    points = np.column_stack(compare_with_body(found, then, dressed))
            except PhspdError as error:
                return {"missing": "Cannot be read", "detail": str(error)}, points
            return _picture(tile), points

        normals = pool.submit(self._normal_map, frame)
        views = list(pool.map(view, self.cameras))
        cloud = np.vstack([np.zeros((0, 4)), *(points for _, points in views)])
        return {
            "views": [picture for picture, _ in views],
            "normalMap": normals.result(),
            "centre": self._upright(self._labels.joints[row, 0]).tolist(),
            "vertices": _packed(body, "<f4") if has_body else "",
            "normals": _packed(127 * vertex_normals(body, self._faces), "i1"),
            "points": _packed(cloud, "<f4"),
        }

    def _matching_take(self) -> Take:
        take, labels = self._source.take, self._labels
        times = take.label_times(labels.frame)
        if not np.allclose(times, labels.time, rtol=0, atol=SAME_TIME_S):
            raise PhspdError(
                f"{take.path} has other times than these labels, so it is another recording or "
                "has changed. Give the right one with --from TAKE, or annotate it again."
            )
        return take

    def _framing(self, row: int) -> np.ndarray:
        near = np.arange(max(row - FRAMING_ROWS, 0), min(row + FRAMING_ROWS + 1, len(self._labels)))
        joints = self._labels.joints[near[self._labels.accepted[near] | (near == row)]]
        return (joints.reshape(-1, 1, 3) + _FLESH_M).reshape(-1, 3)

    def _normal_map(self, frame: int) -> dict[str, str]:
        file = self._normals.path / "normals" / f"{frame:06d}.png"
        with suppress(UnreadableFrameError):
            return _picture(_normals_tile(read_normal_map(file)))
        if file.exists():
            return {"missing": "Cannot be read", "detail": f"{file} is not a 16-bit normal map."}
        reason = str(self._normals.record(frame).get("reason", ""))
        return {"missing": "No normals for this frame", "detail": reason}

    def _upright(self, points: np.ndarray) -> np.ndarray:
        return transform_points(self._T_upright_world, points)


def _normals_tile(normals: np.ndarray) -> np.ndarray:
    left, top, width, height = bounding_box(normals[..., 2] != 0)
    scale = 0.85 * min(TILE_WIDTH / max(width, 1), TILE_HEIGHT / max(height, 1))
    shift = (TILE_WIDTH - scale * width) / 2, (TILE_HEIGHT - scale * height) / 2
    picture = draw_normals(normals[box_slices((left, top, max(width, 1), max(height, 1)))])
    to_tile = np.array([[scale, 0, shift[0]], [0, scale, shift[1]]])
    return cv2.warpAffine(picture, to_tile, (TILE_WIDTH, TILE_HEIGHT))


def _picture(image: np.ndarray) -> dict[str, str]:
    return {"jpeg": b64encode(encode_image(image, ".jpg", JPEG_QUALITY)).decode()}


def _packed(values: np.ndarray, dtype: str) -> str:
    return b64encode(values.astype(dtype).tobytes()).decode()
