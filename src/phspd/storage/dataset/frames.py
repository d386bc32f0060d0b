"""What a dataset holds for a frame. Its world is the frame of its first view's camera."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from phspd.geometry.camera import Camera
from phspd.storage.normal_maps import Box


class Label(NamedTuple):
    """One frame's SMPL parameters and joints or, with a leading axis, those of many."""

    betas: np.ndarray
    pose: np.ndarray
    """(24, 3)"""
    transl: np.ndarray
    joints: np.ndarray
    """(24, 3)"""

    def checked(self) -> "Label":
        """One frame's, in float32 and in the shapes above. Raises `ValueError` if it is not one."""
        pairs = zip(self, [(-1,), (24, 3), (3,), (24, 3)], strict=True)
        label = Label(*(np.asarray(values, np.float32).reshape(shape) for values, shape in pairs))
        if not all(np.isfinite(values).all() for values in label):
            raise ValueError("A label is not finite.")
        return label


class RecordedImage(NamedTuple):
    """A PNG or JPEG as the camera gave it, which is packed with no further loss or work."""

    content: bytes
    mirrored: bool = False


@dataclass(frozen=True, eq=False)
class View:
    """What one camera has for a frame. Everything is at the camera's size, and is optional."""

    camera: Camera
    image: np.ndarray | RecordedImage | None = None
    """8 or 16 bits: (H, W, 3) RGB, (H, W) grey, a (2H, 2W) mosaic, or (4, H, W) channels."""
    mask: np.ndarray | None = None
    """(H, W) bool."""
    normals: np.ndarray | None = None
    """(H, W, 3) outward unit vectors in this camera's axes; zero is no data."""
    confidence: np.ndarray | None = None
    """(H, W) from 0 to 1, for the normals."""


@dataclass(frozen=True, eq=False)
class Frame:
    frame: int
    time: float
    views: Sequence[View]
    """The polarization camera's first, then the colour views from the nearest to it."""
    label: Label | None = None
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    """`points` (N, 3) for scoring, `events`, and any others."""


def crop_view(view: View, box: Box) -> View:
    """The pixels in `box`, with a camera of their own. Beyond the image they are zero.

    A mosaic stays a mosaic.
    """
    left, top, width, height = map(int, box)
    K = view.camera.K - [[0, 0, left], [0, 0, top], [0, 0, 0]]
    camera = replace(view.camera, width=width, height=height, K=K)

    def crop(values: np.ndarray | None, scale: int = 1) -> np.ndarray | None:
        if values is None:
            return None
        x, y = scale * left, scale * top
        cropped = np.zeros((scale * height, scale * width, *values.shape[2:]), values.dtype)
        target = cropped[max(-y, 0) :, max(-x, 0) :]
        inside = values[max(y, 0) :, max(x, 0) :][: target.shape[0], : target.shape[1]]
        target[: inside.shape[0], : inside.shape[1]] = inside
        return cropped

    image = view.image
    if isinstance(image, RecordedImage):
        raise ValueError("A recorded image must be decoded before it is cropped.")
    if image is None or camera.kind != "polarization":
        image = crop(image)
    elif image.ndim == 2:
        image = crop(image, 2)
    else:
        image = np.array([crop(channel) for channel in image])
    return View(camera, image, crop(view.mask), crop(view.normals), crop(view.confidence))


def square_around(box: Box, margin: float = 0.1) -> Box:
    """The square with `box` in its middle, and `margin` of its longer side free at each end."""
    left, top, width, height = box
    side = max(round(max(width, height) * (1 + 2 * margin)), 1)
    return left - (side - width) // 2, top - (side - height) // 2, side, side
