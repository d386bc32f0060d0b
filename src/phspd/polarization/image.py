"""Everything that one polarization image gives."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from phspd.errors import PhspdError
from phspd.polarization.alignment import align_channels, mosaic_offset
from phspd.polarization.demosaic import REACH, Method, demosaic
from phspd.polarization.exposure import dark_pixels, saturated_pixels
from phspd.polarization.mosaic import join_mosaic, require_mosaic, split_mosaic, white_level
from phspd.polarization.stokes import channels_to_stokes, stokes_to_aolp, stokes_to_dolp

UNRESIZED_OFFSET_PX = 0.22
STRIP_ROWS = 96
"""A mosaic is worked through in strips, so that every step finds its input in the cache."""


@dataclass(frozen=True, eq=False)
class PolarizationImage:
    channels: np.ndarray
    """(4, H, W) float32, corrected for gain, with white at 1."""
    stokes: np.ndarray
    dolp: np.ndarray
    aolp: np.ndarray
    counts: np.ndarray
    """The mosaic or the four images, as given."""
    white: float
    offset_px: float = 0.0
    """By which four separate images were moved to line up."""

    @cached_property
    def saturated(self) -> np.ndarray:
        return self._at_size(saturated_pixels(self._samples, self.white))

    @cached_property
    def dark(self) -> np.ndarray:
        return self._at_size(dark_pixels(self._samples, self.white))

    @property
    def valid(self) -> np.ndarray:
        return ~(self.saturated | self.dark)

    @cached_property
    def _samples(self) -> np.ndarray:
        return split_mosaic(self.counts) if self.counts.ndim == 2 else self.counts

    def _at_size(self, mask: np.ndarray) -> np.ndarray:
        return mask if mask.shape == self.dolp.shape else mask.repeat(2, axis=0).repeat(2, axis=1)


def analyse(
    counts: np.ndarray,
    *,
    full_size: bool = False,
    method: Method = "edge-aware",
    gains: Sequence[float] | np.ndarray | None = None,
    white: float | None = None,
    align: bool = True,
) -> PolarizationImage:
    """Analyse a (2H, 2W) mosaic, with `demosaic`'s options, or (4, H, W) separate images.

    With `align`, separate images that still show a mosaic's offsets are lined up.
    """
    if counts.ndim == 3 and len(counts) == 4:
        white = white or white_level(counts)
        scale = white * np.reshape(1.0 if gains is None else gains, (-1, 1, 1))
        channels = np.divide(counts, scale, dtype=np.float32)
        offset = mosaic_offset(channels) if align else 0.0
        if offset > UNRESIZED_OFFSET_PX:
            channels = demosaic(join_mosaic(channels), method=method)
        elif offset:
            channels = align_channels(channels, offset)
        return PolarizationImage(channels, *_derived(channels), counts, white, offset)
    if counts.ndim != 2:
        raise PhspdError(f"Expected a mosaic or (4, H, W) images, not the shape {counts.shape}.")

    require_mosaic(counts)
    white = white or white_level(counts)
    shrink = 1 if full_size else 2
    size = (counts.shape[0] // shrink, counts.shape[1] // shrink)
    channels, stokes, dolp, aolp = (
        np.empty((*depth, *size), np.float32) for depth in ((4,), (3,), (), ())
    )

    def fill_strip(top: int) -> None:
        start = max(top - REACH, 0)
        strip = counts[start : top + STRIP_ROWS + REACH]
        found = demosaic(strip, full_size=full_size, method=method, gains=gains, white=white)
        found = found[:, (top - start) // shrink :][:, : STRIP_ROWS // shrink]
        rows = slice(top // shrink, (top + STRIP_ROWS) // shrink)
        channels[:, rows] = found
        stokes[:, rows], dolp[rows], aolp[rows] = _derived(found)

    with ThreadPoolExecutor(max(1, min(cv2.getNumThreads(), 8))) as pool:
        list(pool.map(fill_strip, range(0, len(counts), STRIP_ROWS)))
    return PolarizationImage(channels, stokes, dolp, aolp, counts, white)


def in_strips(
    compute: Callable[[slice], dict[str, np.ndarray]], height: int, row_axis: int
) -> dict[str, np.ndarray]:
    """Join the images that `compute` makes of a few rows at a time, sparing large temporaries."""
    whole: dict[str, np.ndarray] = {}
    for top in range(0, height, STRIP_ROWS // 2):
        rows = slice(top, top + STRIP_ROWS // 2)
        for name, strip in compute(rows).items():
            if name not in whole:
                shape = list(strip.shape)
                shape[row_axis] = height
                whole[name] = np.empty(shape, strip.dtype)
            np.moveaxis(whole[name], row_axis, 0)[rows] = np.moveaxis(strip, row_axis, 0)
    return whole


def _derived(channels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    stokes = channels_to_stokes(channels)
    return stokes, stokes_to_dolp(stokes), stokes_to_aolp(stokes)
