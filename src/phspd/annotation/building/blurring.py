"""Hiding the subject's face in every view, from where the fitted head is."""

from dataclasses import replace

import cv2
import numpy as np
import torch

from phspd.body.model import Body
from phspd.body.skeleton import JOINT_NAMES
from phspd.geometry.camera import Camera
from phspd.polarization.mosaic import join_mosaic, split_mosaic
from phspd.storage.dataset.frames import View
from phspd.storage.labels import Labels
from phspd.storage.normal_maps import Box, bounding_box, box_slices

MARGIN_M = 0.04
"""For hair, and for the error of the fit and of the calibration."""
CELLS = 4
"""The head is reduced to this many averages each way, from which no sharpening recovers a face."""

_FRAMES_OUT_OF_STEP = {"polarization": 0.0, "color": 0.6}
_HEAD = JOINT_NAMES.index("head")
_AROUND = np.stack(np.meshgrid(*[np.linspace(-1, 1, 4)] * 3), axis=-1).reshape(-1, 3)
_SPHERE = _AROUND / np.linalg.norm(_AROUND, axis=1, keepdims=True)


class FaceBlur:
    """Rows are those of `labels`."""

    def __init__(self, body: Body, labels: Labels):
        betas, pose, transl = map(torch.tensor, (labels.betas, labels.pose, labels.transl))
        head = body.rest_vertices(betas)[body.mesh.weights[:, _HEAD] > 0.5]
        centre = (head.amin(0) + head.amax(0)) / 2
        self._radius = float((head - centre).norm(dim=1).max()) + MARGIN_M
        T_world_rest = body.skeleton(betas, pose, transl).bone_transforms()[:, _HEAD]
        self._centres = (T_world_rest[..., :3] @ centre + T_world_rest[..., 3]).numpy()
        self._labels = labels

    def image(self, image: np.ndarray, camera: Camera, row: int) -> np.ndarray:
        region = self._region(camera, row)
        if not region.any():
            return image
        box = bounding_box(region)
        if camera.kind != "polarization":
            return _blurred(image, region, box)
        return join_mosaic(
            np.stack([_blurred(plane, region, box) for plane in split_mosaic(image)])
        )

    def without_face_normals(self, view: View, row: int) -> View:
        """They would show its shape, and no method could tell them from the blurred image."""
        if view.normals is None:
            return view
        outside = ~self._region(view.camera, row)
        confidence = None if view.confidence is None else view.confidence * outside
        return replace(view, normals=view.normals * outside[..., None], confidence=confidence)

    def events(self, events: np.ndarray, camera: Camera, row: int) -> np.ndarray:
        rows, columns = (
            events["y"].clip(0, camera.height - 1),
            events["x"].clip(0, camera.width - 1),
        )
        return events[~self._region(camera, row)[rows, columns]]

    def _region(self, camera: Camera, row: int) -> np.ndarray:
        """(H, W) bool, around the head's path during the time that this camera may have seen."""
        labels = self._labels
        near = np.arange(max(row - 1, 0), min(row + 2, len(labels)))
        near = near[labels.accepted[near] & (abs(labels.frame[near] - labels.frame[row]) <= 1)]
        moves = self._centres[near] - self._centres[row]
        if len(near) == 2:  # the head went on moving in the frame that has no label
            moves = np.vstack([moves, -moves])
        centres = self._centres[row] + moves * _FRAMES_OUT_OF_STEP.get(camera.kind, 1.0)
        pixels, depth = camera.project((centres[:, None] + self._radius * _SPHERE).reshape(-1, 3))
        region = np.zeros((camera.height, camera.width), np.uint8)
        if (depth > 0).any():
            corners = pixels[depth > 0].clip(-30_000, 30_000).round().astype(np.int32)
            cv2.fillConvexPoly(region, cv2.convexHull(corners), (1,))
        return region.view(bool)


def _blurred(image: np.ndarray, region: np.ndarray, box: Box) -> np.ndarray:
    window, result = box_slices(box), image.copy()
    averages = cv2.resize(image[window], (CELLS, CELLS), interpolation=cv2.INTER_AREA)
    smooth = cv2.resize(averages, box[2:], interpolation=cv2.INTER_LINEAR)
    result[window][region[window]] = smooth[region[window]]
    return result
