"""Polarization images as cameras and datasets save them, and `polarization.npz`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from phspd.errors import PhspdError
from phspd.files import require_exists
from phspd.polarization.fresnel import REFRACTIVE_INDEX, diffuse_zenith
from phspd.polarization.image import PolarizationImage, in_strips
from phspd.polarization.mosaic import Packing, require_mosaic, unpack_12bit
from phspd.polarization.normals import diffuse_normals, specular_normals
from phspd.polarization.stokes import ANGLES_DEG
from phspd.storage.arrays import write_arrays
from phspd.storage.images import IMAGE_SUFFIXES, read_image
from phspd.storage.phspd_images import is_jpeg_pair, read_jpeg_pair

VERSION = 1
SENSOR_SIZE = (2448, 2048)


def read_polarization(
    paths: Path | Sequence[Path], raw_size: tuple[int, int] = SENSOR_SIZE, packing: Packing = "12p"
) -> np.ndarray:
    """The counts of one polarization image: a (2H, 2W) mosaic or (4, H, W) separate images.

    Give a mosaic, as an image or a headerless .raw or .bin of `raw_size` (width, height); one or
    both of a PHSPD JPEG pair; or four angle images, any one of them, or their folder.
    """
    given = [paths] if isinstance(paths, Path) else list(paths)
    for path in given:
        require_exists(path)
    if len(given) == len({path.name[:6].lower() for path in given if is_jpeg_pair(path)}):
        return read_jpeg_pair(*sorted(given, key=lambda path: path.name.lower()))
    files = _complete(given)
    if len(files) == 1:
        return _read_mosaic(files[0], raw_size, packing)
    images = [read_image(file) for file in files]
    for file, image in zip(files, images, strict=True):
        if (image.shape, image.dtype) != (images[0].shape, images[0].dtype):
            raise PhspdError(
                f"{file} differs from {files[0].name} in size or bit depth. "
                "Give images of one shot, saved alike."
            )
    return np.stack([_grey(image) for image in images])


def write_polarization(
    path: Path, image: PolarizationImage, n: float = REFRACTIVE_INDEX
) -> dict[str, np.ndarray]:
    """Write `polarization.npz`, with normals for refractive index `n`. Returns its arrays."""

    def normals(rows: slice) -> dict[str, np.ndarray]:
        dolp, aolp = image.dolp[rows], image.aolp[rows]
        names = "normal_1", "normal_2", "specular_1", "specular_2"
        candidates = *diffuse_normals(dolp, aolp, n), *specular_normals(dolp, aolp, n)
        return {"zenith": diffuse_zenith(dolp, n), **dict(zip(names, candidates, strict=True))}

    arrays: dict = {
        "version": VERSION,
        "channels": image.channels,
        "stokes": image.stokes,
        "dolp": image.dolp,
        "aolp": image.aolp,
        **in_strips(normals, len(image.dolp), row_axis=-2),
        "saturated": image.saturated,
        "dark": image.dark,
        "refractive_index": n,
    }
    write_arrays(path, arrays)
    return arrays


def _complete(paths: list[Path]) -> list[Path]:
    """The one or four files of the image, in order of angle."""
    if len(paths) == 4:
        return next(iter(_angle_sets(paths)), paths)
    if len(paths) != 1:
        raise PhspdError(
            f"These {len(paths)} files are not one polarization image. Give one mosaic, the two "
            "files of a PHSPD pair, or four images at 0, 45, 90 and 135°."
        )
    (path,) = paths
    if not path.is_dir():
        return next((four for four in _angle_sets(_images_in(path.parent)) if path in four), paths)
    if len(found := _angle_sets(_images_in(path))) != 1:
        raise PhspdError(
            f"{path} holds {len(found)} sets of images named for 0, 45, 90 and 135°, not one. "
            "Name the file or files to read."
        )
    return found[0]


def _images_in(folder: Path) -> list[Path]:
    visible = (file for file in folder.iterdir() if not file.name.startswith("."))
    return [file for file in visible if file.suffix.lower() in IMAGE_SUFFIXES]


def _angle_sets(files: Iterable[Path]) -> list[list[Path]]:
    """Files whose names differ in one number, which takes the four angles and no other value."""
    families: dict[tuple[str, str], list[tuple[int, Path]]] = defaultdict(list)
    for file in files:
        name = file.stem.casefold()
        for number in re.finditer(r"[0-9]+", name):
            families[name[: number.start()], name[number.end() :]].append((int(number[0]), file))
    ordered = (sorted(family) for family in families.values())
    return [[f for _, f in each] for each in ordered if tuple(a for a, _ in each) == ANGLES_DEG]


def _grey(image: np.ndarray) -> np.ndarray:
    if image.ndim == 2:
        return image
    mean = image[..., :3].mean(axis=-1)
    return (mean if image.dtype.kind == "f" else mean.round()).astype(image.dtype)


def _read_mosaic(path: Path, raw_size: tuple[int, int], packing: Packing) -> np.ndarray:
    if path.suffix.lower() in (".raw", ".bin"):
        return _read_headerless(path, *raw_size, packing)
    mosaic = read_image(path)
    if mosaic.ndim == 3:
        if (mosaic[..., :3] != mosaic[..., :1]).any():
            raise PhspdError(
                f"{path} is a colour picture, not a polarizer mosaic. Use the camera's raw image; "
                "name a PHSPD pair polar0-45_N.jpg and polar90-135_N.jpg."
            )
        mosaic = mosaic[..., 0]
    try:
        require_mosaic(mosaic)
    except PhspdError as error:
        raise PhspdError(f"{path}: {error}") from error
    return mosaic


def _read_headerless(path: Path, width: int, height: int, packing: Packing) -> np.ndarray:
    bits = path.stat().st_size * 8 / (width * height)
    if bits not in (8, 12, 16):
        raise PhspdError(
            f"{path} has {path.stat().st_size} bytes, which is not {width}x{height} pixels of 8, "
            "12 or 16 bits. Give the mosaic's size with --raw-size WIDTHxHEIGHT."
        )
    data = np.fromfile(path, "<u2" if bits == 16 else np.uint8)
    return unpack_12bit(data, width, packing) if bits == 12 else data.reshape(height, width)
