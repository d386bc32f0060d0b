"""PHSPD's packed images: polarization JPEG pairs, and cropped masks and normals."""

import re
from pathlib import Path

import numpy as np

from phspd.errors import PhspdError, UnreadableFrameError
from phspd.storage.frame_files import child
from phspd.storage.images import read_image
from phspd.storage.phspd_layout import POLAR_PREFIXES
from phspd.unpickling import read_pickle

ANGLE_STEPS_PER_RADIAN = 10_000
MAX_CROP_BYTES = 128 << 20

_PAIR_PREFIX = re.compile("|".join(POLAR_PREFIXES), re.IGNORECASE)


def is_jpeg_pair(path: Path) -> bool:
    """Whether `path` is named as one half of a pair."""
    return _PAIR_PREFIX.match(path.name) is not None


def read_jpeg_pair(path: Path, other: Path | None = None) -> np.ndarray:
    """(4, H, W) uint8 at 0, 45, 90 and 135°, from either file of a pair, or both in order."""
    if other is None:
        rest = _PAIR_PREFIX.sub("", path.name, count=1)
        path, other = (child(path.parent, prefix + rest) for prefix in POLAR_PREFIXES)
    first, second = read_image(path), read_image(other)
    if first.ndim != 3 or first.shape != second.shape:
        raise UnreadableFrameError(
            f"{path} and {other.name} are not two colour images of one size, with the polarizer "
            "angles in blue and green. Use the files as released."
        )
    return np.stack([image[..., colour] for image in (first, second) for colour in (2, 1)])


def read_mask(path: Path, shape: tuple[int, int]) -> np.ndarray:
    """A boolean image from a pickle of the crop, then its columns, then its rows."""
    crop, (left, right, top, bottom) = _read_crop(path)
    return _pasted(path, crop != 0, shape, (top, bottom, left, right), 1)[..., 0]


def read_normals(path: Path, shape: tuple[int, int]) -> np.ndarray:
    """(H, W, 3) outward unit normals, zero where unknown. Here rows come before columns."""
    angles, box = _read_crop(path)
    angles = _pasted(path, angles, shape, box, 2)
    known = angles[..., 0] != 0
    zenith, azimuth = angles[known].T / ANGLE_STEPS_PER_RADIAN
    normals = np.zeros((*shape, 3), np.float32)
    inward = [np.sin(zenith) * np.sin(azimuth), np.sin(zenith) * np.cos(azimuth), np.cos(zenith)]
    normals[known] = -np.stack(inward, axis=-1)
    return normals


def read_segmentation(path: Path, shape: tuple[int, int]) -> np.ndarray:
    """A boolean image from a MATLAB list of columns and rows that count from 1."""
    from scipy.io import loadmat

    try:
        with path.open("rb") as file:
            listed = loadmat(file, variable_names=["uv"])["uv"]
        columns, rows = listed.astype(np.int64).reshape(-1, 2).T - 1
        body = np.zeros(shape, bool)
        body.flat[np.ravel_multi_index((rows, columns), shape)] = True
    except Exception as error:  # scipy raises many types for a damaged file
        raise UnreadableFrameError(
            f"{path} does not list a depth image's pixels as 'uv' ({error}). Get a fresh copy."
        ) from error
    return body


def _read_crop(path: Path) -> tuple[np.ndarray, tuple[int, ...]]:
    try:
        crop, a, b, c, d = read_pickle(path, max_bytes=MAX_CROP_BYTES)
        return np.asarray(crop), (int(a), int(b), int(c), int(d))
    except PhspdError as error:
        raise UnreadableFrameError(str(error)) from error
    except (TypeError, ValueError) as error:
        raise UnreadableFrameError(
            f"{path} is not a crop and its box. Get a fresh copy."
        ) from error


def _pasted(
    path: Path, crop: np.ndarray, shape: tuple[int, int], box: tuple[int, ...], channels: int
) -> np.ndarray:
    top, bottom, left, right = box
    image = np.zeros((*shape, channels), crop.dtype)
    window = image[top:bottom, left:right]
    if min(box) < 0 or np.atleast_3d(crop).shape != window.shape:
        raise UnreadableFrameError(
            f"{path} has a crop of shape {crop.shape}, unlike its box. Get a fresh copy."
        )
    window[:] = np.atleast_3d(crop)
    return image
