"""HeightfP (Smith et al., 2019): height from polarization by one sparse least squares.

Its axes are the paper's: x right, y up, z toward an orthographic camera, and normals (-p, -q, 1).
"""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from phspd.benchmark.method import Method, Observation, Prediction
from phspd.benchmark.tasks import Given, Task
from phspd.geometry.mesh import unit
from phspd.polarization.fresnel import diffuse_dolp, diffuse_zenith
from phspd.polarization.stokes import channels_to_stokes, stokes_to_aolp, stokes_to_dolp

_SMOOTHNESS = 0.1
_OUTLINE_FALLOFF = 5
_LIGHT_ROUNDS = 100
_STEEPEST_RAD = np.radians(85)
_PIN = 1e-9
"""A faint pull to zero, which fixes the height of every separate piece of the mask."""


class HeightfP(Method):
    tasks: tuple[Task, ...] = ("normals",)
    given: tuple[Given, ...] = ("mask",)

    def predict(self, observations: Sequence[Observation]) -> Iterator[Prediction]:
        for observation in observations:
            assert observation.mask is not None
            yield Prediction(height_and_normals(observation.channels, observation.mask)[1])


def height_and_normals(channels: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(H, W) height in pixels, NaN off the mask, and (H, W, 3) normals in OpenCV's axes."""
    height, normals = np.full(mask.shape, np.nan), np.zeros((*mask.shape, 3), np.float32)
    if not mask.any():
        return height, normals
    stokes = channels_to_stokes(channels[:, mask, None].astype(float))
    grey, dolp, aolp = (
        stokes[0, :, 0] / 2,
        stokes_to_dolp(stokes)[:, 0],
        stokes_to_aolp(stokes)[:, 0],
    )
    is_specular = dolp > diffuse_dolp(np.array(np.pi / 2))
    zenith, azimuth = diffuse_zenith(dolp).clip(0, _STEEPEST_RAD), aolp + is_specular * np.pi / 2
    cos, sin, across = np.cos(zenith), np.sin(zenith), np.stack([np.cos(azimuth), np.sin(azimuth)])
    outward, nearness = _outline(mask)
    candidates = np.vstack([sin * across, cos])[:, ~is_specular]
    light = _find_light(candidates, grey[~is_specular], (nearness * outward)[:, ~is_specular])
    halfway = unit(unit(light) + np.array([0, 0, 1]))

    neighbours = _Neighbours(mask)
    p, q = neighbours.slope(1, 0), neighbours.slope(0, -1)
    rows = [
        (-across[1], across[0], 0.0),
        (-light[0], -light[1], grey / cos - light[2]),
        (halfway[2], 0.0, -halfway[0]),
        (0.0, halfway[2], -halfway[1]),
        (cos, 0.0, -outward[0] * sin),
        (0.0, cos, -outward[1] * sin),
    ]
    weights = np.ones_like(cos), ~is_specular, is_specular, is_specular, nearness, nearness
    blocks, sides = [_SMOOTHNESS * neighbours.laplacian()], [np.zeros_like(cos)]
    for weight, (of_p, of_q, side) in zip(weights, rows, strict=True):
        blocks.append(sparse.diags_array(weight * of_p) @ p + sparse.diags_array(weight * of_q) @ q)
        sides.append(weight * side)
    A = sparse.vstack(blocks, format="csr")
    system = (A.T @ A + _PIN * sparse.eye_array(len(cos))).tocsc()
    height[mask] = z = spsolve(system, A.T @ np.concatenate(sides), permc_spec="MMD_ATA")
    normals[mask] = unit(np.stack([-(p @ z), q @ z, -np.ones_like(z)], axis=1))
    return height, normals


def _find_light(candidates: np.ndarray, grey: np.ndarray, outward: np.ndarray) -> np.ndarray:
    """The light times the albedo, from (3, N) normals that may each be half a turn wrong.

    Its mirror image explains the picture as well, by a concave surface.
    """
    half_turn, light = np.array([[-1], [-1], [1]]), np.array([0.1, 0.2, 0.5])
    for _ in range(_LIGHT_ROUNDS):
        twins = half_turn * candidates
        is_better = abs(light @ candidates - grey) <= abs(light @ twins - grey)
        chosen, before = np.where(is_better, candidates, twins), light
        light = np.linalg.lstsq(chosen.T, grey)[0]
        if np.allclose(light, before):
            break
    return light if (chosen[:2] * outward).sum() >= 0 else half_turn[:, 0] * light


def _outline(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For the mask's pixels: (2, N) directions out of it, and weights that fade inward."""
    padded = np.pad(mask, 1).astype(np.uint8)
    distance = cv2.distanceTransform(padded, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    down, right = (each[1:-1, 1:-1][mask] for each in np.gradient(cv2.blur(distance, (3, 3))))
    inside = distance[1:-1, 1:-1][mask] - 1
    angle = np.arctan2(down, -right)
    nearness = (1 - inside / max(inside.max(), 1)) ** _OUTLINE_FALLOFF
    return np.stack([np.cos(angle), np.sin(angle)]), nearness


class _Neighbours:
    """Sparse differences among a mask's pixels."""

    def __init__(self, mask: np.ndarray):
        self._numbers = np.full(np.add(mask.shape, 2), -1)
        self._rows, self._columns = np.add(np.nonzero(mask), 1)
        self._numbers[self._rows, self._columns] = np.arange(len(self._rows))

    def slope(self, x: int, y: int) -> sparse.csr_array:
        """Sobel's toward the next pixel at (x, y), and one-sided at the outline."""
        pairs = [
            self._combine({(start * x + s * y, start * y + s * x): -weight,
                           ((start + 1) * x + s * y, (start + 1) * y + s * x): weight})
            for start in (-1, 0)
            for s, weight in ((-1, 1), (0, 2), (1, 1))
        ]  # fmt: skip
        total = sum(abs(pair).sum(axis=1) for pair in pairs) / 2
        return sparse.diags_array(1 / np.maximum(total, 1)) @ sum(pairs)

    def laplacian(self) -> sparse.csr_array:
        across, down = ({(-x, -y): 1, (0, 0): -2, (x, y): 1} for x, y in ((1, 0), (0, 1)))
        return self._combine(across) + self._combine(down)

    def _combine(self, stencil: dict[tuple[int, int], int]) -> sparse.csr_array:
        """A row for each pixel, which is empty unless the whole stencil lies in the mask."""
        columns = np.stack([self._numbers[self._rows + y, self._columns + x] for x, y in stencil])
        (rows,) = np.nonzero((columns >= 0).all(axis=0))
        values = np.repeat(np.array(list(stencil.values()), float), len(rows))
        places = np.tile(rows, len(stencil)), columns[:, rows].ravel()
        return sparse.csr_array((values, places), shape=(len(self._rows),) * 2)
