"""The proxy representation: a silhouette, and a heatmap for each of COCO's 17 keypoints."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from phspd.benchmark.method import Observation
from phspd.body.skeleton import JOINT_NAMES, KEYPOINT_NAMES
from phspd.geometry.camera import Camera
from phspd.learning.network import Batch
from phspd.storage.normal_maps import bounding_box
from phspd.storage.openpose import COCO_17_NAMES

PLANES = 1 + len(COCO_17_NAMES)
COCO_POINTS = [KEYPOINT_NAMES.index(name) for name in COCO_17_NAMES]
FACE_POINTS = 5
_LIMB_JOINTS = [JOINT_NAMES.index(name) for name in COCO_17_NAMES[FACE_POINTS:]]
_LEAST_CONFIDENCE = 0.1
_HEATMAP_SIGMA = 4 / 256


@dataclass(frozen=True, eq=False)
class Picture(Observation):
    """An image with what a detector found in it."""

    keypoints: np.ndarray | None = None
    """(17, 2) pixels in COCO's order, NaN where not found."""


def make_picture(
    camera: Camera, image: np.ndarray, mask: np.ndarray, keypoints: np.ndarray
) -> Picture:
    at_origin = replace(camera, T_camera_world=np.eye(4))
    return Picture(at_origin, image, bounding_box(mask), mask, keypoints=keypoints)


def found_keypoints(detected: np.ndarray) -> np.ndarray:
    """(..., 28, 3) x, y and confidence to (..., 17, 2) as a `Picture` has them."""
    points = detected[..., COCO_POINTS, :]
    return np.where(points[..., 2:] >= _LEAST_CONFIDENCE, points[..., :2], np.nan)


def keypoints_of(observation: Observation) -> np.ndarray:
    """A dataset gives the body's joints, and so none of the face's points."""
    if isinstance(observation, Picture) and observation.keypoints is not None:
        return observation.keypoints
    keypoints = np.full((len(COCO_POINTS), 2), np.nan)
    if observation.joints2d is not None:
        keypoints[FACE_POINTS:] = observation.joints2d[_LIMB_JOINTS]
    return keypoints


def as_proxy(observation: Observation) -> Observation:
    """The silhouette as the image and the keypoints as `joints2d`, to be cropped like any other."""
    assert observation.mask is not None
    camera, mask = replace(observation.camera, kind="color"), observation.mask
    keypoints = keypoints_of(observation)
    keypoints = np.where(camera.contains(keypoints)[:, None], keypoints, np.nan)
    return Observation(camera, mask * np.uint8(255), bounding_box(mask), joints2d=keypoints)


def proxy_planes(batch: Batch) -> Tensor:
    """(N, 18, S, S) from cropped proxies. A missing keypoint's plane is blank."""
    silhouette, size = batch["image"][:, 0], batch["image"].shape[-1]
    points = batch["joints2d"].nan_to_num(-size)
    steps = torch.arange(size, device=points.device)[:, None, None]
    exponents = -0.5 * ((steps - points[:, None]) / (_HEATMAP_SIGMA * size)).square()
    # The far tails would be denormal numbers, which slow a CPU down many times.
    along = torch.where(exponents > -12, exponents.clamp(min=-12).exp(), 0)
    across, down = torch.nn.functional.pad(along, (0, 0, 1, 0)).movedim(-1, 0).contiguous()
    planes = down[:, :, None] * across[:, None]
    planes[..., 0] = silhouette
    return planes.permute(0, 3, 1, 2)
