"""Asking the depth network what each camera sees at a place in the world."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from phspd.annotation.keypoints.anatomy import KEYPOINT_COUNT
from phspd.annotation.keypoints.source import DepthFrame
from phspd.geometry.camera import Camera
from phspd.learning.depth_crops import Crops
from phspd.learning.depth_net import WEIGHTS_PATH, load_depth_net

NEAREST_M = 0.5


@dataclass(frozen=True)
class Looks:
    """What C cameras make of N places. A camera that did not look has no presence."""

    points: np.ndarray
    """(N, C, K, 3) in the world."""
    sigma: np.ndarray
    """(N, C, K, 2) the error to expect across the view and along it, in metres."""
    presence: np.ndarray
    """(N, C) the chance that somebody is there."""
    up: np.ndarray
    """(N, C, 3) in the world; shorter than 1 when unsure."""

    @classmethod
    def nobody(cls, places: int, cameras: int) -> "Looks":
        each = (places, cameras, KEYPOINT_COUNT)
        return cls(
            np.zeros((*each, 3)), np.ones((*each, 2)), np.zeros(each[:2]), np.zeros((*each[:2], 3))
        )

    @property
    def blur(self) -> np.ndarray:
        """(N, C) the error to expect of a view's median keypoint."""
        return np.median(np.hypot(self.sigma[..., 0], self.sigma[..., 1]), axis=-1)

    def __getitem__(self, index: slice) -> "Looks":
        return Looks(*(values[index] for values in vars(self).values()))

    def __setitem__(
        self, index: list[int] | np.ndarray | tuple[np.ndarray, ...], other: "Looks"
    ) -> None:
        for name, values in vars(self).items():
            values[index] = getattr(other, name)


class Viewer:
    def __init__(
        self, cameras: Sequence[Camera], device: torch.device, weights: Path = WEIGHTS_PATH
    ):
        self.cameras = tuple(cameras)
        self.origins = np.array([camera.position for camera in cameras])
        self._image_ups = np.array([-camera.T_world_camera[:3, 1] for camera in cameras])
        self._device, self._net = device, load_depth_net(device, weights)

    def look(
        self,
        depths: Sequence[DepthFrame],
        centres: np.ndarray,
        up: np.ndarray | None,
        only: np.ndarray | None = None,
    ) -> Looks:
        """At (N, 3) centres, each in its own frame, with every camera or `only` these (N,).

        Crops are rolled upright if `up` is known, which the network does better with.
        """
        wanted = np.array([[c.name in frame for c in self.cameras] for frame in depths])
        wanted &= np.stack([c.project(centres)[1] > NEAREST_M for c in self.cameras], axis=1)
        if only is not None:
            wanted &= only[:, None] == np.arange(len(self.cameras))
        looks = Looks.nobody(*wanted.shape)
        place, view = np.nonzero(wanted)
        if not len(place):
            return looks
        crops = Crops.facing(
            self.origins[view], centres[place], self._image_ups[view] if up is None else up
        )
        cameras = [self.cameras[c] for c in view]
        seen = [depths[n][c.name] for n, c in zip(place.tolist(), cameras, strict=True)]
        images = crops.cut(cameras, seen)
        with torch.inference_mode():
            found = self._net(torch.from_numpy(images).to(self._device))
            outputs = (found.points, found.sigma, found.presence.sigmoid(), found.up[:, None])
            points, sigma, presence, up = (values.cpu().numpy() for values in outputs)
        looks[place, view] = Looks(
            crops.to_world(points), sigma, presence, (up @ crops.R_crop_world)[:, 0]
        )
        return looks
