"""Square crops around the person, each with a pinhole camera of its own, as tensors."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
import roma
import torch

from phspd.benchmark.close_up import close_up
from phspd.benchmark.method import Observation
from phspd.benchmark.tasks import Task, ViewName
from phspd.benchmark.views import label_in_view, view_of
from phspd.geometry.camera import Camera
from phspd.geometry.mesh import unit
from phspd.learning.network import Batch
from phspd.storage.dataset.reader import Dataset
from phspd.storage.dataset.sample import Sample
from phspd.storage.normal_maps import Box

MOST_HELD_BYTES = 2 << 30
_ROOM = 1.2
_LOOSEST_CROP = 1.5


def crop_camera(camera: Camera, box: Box | None, size: int) -> Camera:
    """It looks at the square around `box`, or at the whole image if that is such a crop already."""
    whole = 0, 0, camera.width, camera.height
    if box is None or camera.width == camera.height <= _LOOSEST_CROP * max(box[2:]):
        box = whole
    left, top, width, height = box
    corners = np.array([[left, top], [left + width, top + height]]) - 0.5
    at_origin = replace(camera, T_camera_world=np.eye(4))
    return close_up(at_origin, camera.rays(corners), size, 1 if box is whole else _ROOM)


def resample(values: np.ndarray, source: Camera, target: Camera) -> np.ndarray:
    """(H, W, C) values of one camera as another in the same place sees them; zero outside."""
    rays, values = target.pixel_rays, np.ascontiguousarray(values, np.float32)
    x, y = source.image_plane_to_pixels(rays[..., 0], rays[..., 1])
    if (shrink := source.K[0, 0] / target.K[0, 0]) > 1.2:
        width, height = (max(round(side / shrink), 1) for side in (source.width, source.height))
        values = cv2.resize(values, (width, height), interpolation=cv2.INTER_AREA)
        x, y = (x + 0.5) * (width / source.width) - 0.5, (y + 0.5) * (height / source.height) - 0.5
    return np.atleast_3d(cv2.remap(values, x, y, cv2.INTER_LINEAR))


def crop_inputs(observation: Observation, crop: Camera) -> Batch:
    """`image` (C, S, S) and `K`; and `mask` (1, S, S) and `joints2d` (24, 2) if they are given."""
    camera = observation.camera
    arrays = {"K": crop.K, "image": resample(observation.channels.transpose(1, 2, 0), camera, crop)}
    if observation.mask is not None:
        arrays["mask"] = resample(observation.mask, camera, crop) > 0.5
    if observation.joints2d is not None:
        arrays["joints2d"] = crop.project(camera.rays(observation.joints2d))[0]
    return _tensors(arrays)


def crop_example(
    sample: Sample,
    view: ViewName,
    size: int,
    truth: Sequence[Task],
    betas: int,
    crop: Camera | None = None,
) -> Batch:
    """The inputs, `mask` (empty if the frame has none), and the truth of these tasks.

    That is `normals` (3, S, S), zero where unknown; and for any other task `betas`, `rotations`
    (24, 3, 3), `transl` and `joints`, in the view's axes.
    """
    stored = view_of(sample, view)
    camera, crop = stored.camera, crop or crop_camera(stored.camera, stored.box, size)
    assert stored.image is not None
    example = crop_inputs(Observation(camera, stored.image, mask=stored.mask), crop)
    example.setdefault("mask", torch.zeros(1, size, size))
    if "normals" in truth:
        assert stored.normals is not None
        normals = resample(stored.normals, camera, crop)
        is_known = np.einsum("hwc,hwc->hw", normals, normals)[..., None] > 0.25
        example |= _tensors({"normals": unit(normals) * is_known})
    if set(truth) - {"normals"}:
        label = label_in_view(sample, view)
        assert label is not None
        padded = np.pad(label.betas, (0, betas))[:betas]
        example |= _tensors({"betas": padded, "transl": label.transl, "joints": label.joints})
        example["rotations"] = roma.rotvec_to_rotmat(torch.from_numpy(label.pose))
    return example


@dataclass(frozen=True, eq=False)
class Examples(Sequence):
    """A dataset's frames as `make` turns them into tensors, each with its `row`."""

    frames: Dataset
    make: Callable[[Sample], Batch]

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, row: Any) -> Any:
        return self.make(self.frames[row]) | {"row": torch.tensor(row)}

    def held_if_small(self) -> Sequence[Batch]:
        """Decoded once into a list, if memory allows."""
        if len(self) and len(self) * sum(v.nbytes for v in self[0].values()) > MOST_HELD_BYTES:
            return self
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            return list(pool.map(self.__getitem__, range(len(self))))


def _tensors(arrays: dict[str, np.ndarray]) -> Batch:
    """Images turn from (H, W, C) to (C, H, W)."""
    ordered = {name: a.transpose(2, 0, 1) if a.ndim == 3 else a for name, a in arrays.items()}
    return {
        name: torch.from_numpy(np.array(a, np.float32, order="C")) for name, a in ordered.items()
    }
