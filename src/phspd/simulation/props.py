"""Rigid things that stand in the studio: boxes, furniture and textured boards. y is up."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.spatial.transform import Rotation

from phspd.geometry.camera import transform_points

# Each side has corners of its own, so that it shades flat; they wind anticlockwise from outside.
_CUBE_CORNERS = np.array(list(product((-0.5, 0.5), (0, 1), (-0.5, 0.5))))[
    [0, 1, 3, 2, 4, 6, 7, 5, 0, 4, 5, 1, 2, 3, 7, 6, 0, 2, 6, 4, 1, 5, 7, 3]
]
_QUAD_FACES = np.array([[0, 1, 2], [0, 2, 3]], np.int32)
_CUBE_FACES = np.concatenate([_QUAD_FACES + 4 * side for side in range(6)])


@dataclass(frozen=True, eq=False)
class Prop:
    vertices: np.ndarray
    faces: np.ndarray
    albedo: np.ndarray
    """(V, 3) linear RGB from 0 to 1."""
    texture: np.ndarray | None = None
    """An (H, W) or (H, W, 3) uint8 picture that multiplies the albedo."""
    texels: np.ndarray | None = None
    """(V, 2) column and row of each vertex in the texture."""

    def moved(self, T_new_old: np.ndarray) -> "Prop":
        return replace(self, vertices=transform_points(T_new_old, self.vertices))

    def placed(self, position: Sequence[float] | np.ndarray, heading: float = 0.0) -> "Prop":
        """Turned about y, then carried from the origin to `position`."""
        turned = Rotation.from_rotvec((0, heading, 0)).apply(self.vertices)
        return replace(self, vertices=turned + position)


def join(props: Iterable[Prop]) -> Prop:
    """Untextured props as one mesh."""
    props = list(props)
    starts = np.cumsum([0, *(len(prop.vertices) for prop in props)], dtype=np.int32)
    return Prop(
        np.concatenate([prop.vertices for prop in props]),
        np.concatenate([prop.faces + starts[index] for index, prop in enumerate(props)]),
        np.concatenate([prop.albedo for prop in props]),
    )


def box(size: Sequence[float], base: Sequence[float], albedo: np.ndarray | float) -> Prop:
    """`base` is the middle of the underside."""
    return Prop(_CUBE_CORNERS * size + base, _CUBE_FACES, np.full((24, 3), albedo, np.float32))


def picture_board(picture: np.ndarray, width_m: float, height_m: float) -> Prop:
    """A flat picture, such as a calibration board, on a blank back.

    Its top left corner is the origin, x runs right, y down, and it is seen from -z.
    """
    square = np.array([[0, 0], [0, 1], [1, 1], [1, 0]])
    front = np.pad(square * (width_m, height_m), ((0, 0), (0, 1)))
    back = front[::-1] + np.array([0, 0, 0.003])
    texels = square * picture.shape[1::-1] - 0.5
    return Prop(
        np.concatenate([front, back]),
        np.concatenate([_QUAD_FACES, _QUAD_FACES + 4]),
        np.full((8, 3), 0.8, np.float32),
        picture,
        np.concatenate([texels, np.zeros((4, 2))]),
    )


def seat(height: float, albedo: np.ndarray | float, backrest: bool = True) -> Prop:
    """A chair or a stool whose sitter faces +z."""
    parts = _on_legs((0.42, height, 0.38), albedo)
    if backrest:
        parts.append(box((0.42, 0.2, 0.025), (0, height + 0.2, -0.2), albedo))
        parts += [box((0.03, 0.2, 0.03), (x, height, -0.2), albedo) for x in (-0.19, 0.19)]
    return join(parts)


def random_furniture(rng: np.random.Generator) -> Prop:
    """One piece that stands on the floor at the origin."""
    return _FURNITURE[rng.integers(len(_FURNITURE))](rng, random_albedo(rng))


def random_albedo(rng: np.random.Generator) -> np.ndarray:
    return rng.uniform(0.08, 0.6) * rng.uniform(0.6, 1.2, 3)


def _on_legs(size: Sequence[float], albedo: np.ndarray | float) -> list[Prop]:
    width, height, depth = size
    feet = product(
        (-width / 2 + 0.03, width / 2 - 0.03), (0,), (-depth / 2 + 0.03, depth / 2 - 0.03)
    )
    legs = [box((0.035, height - 0.03, 0.035), foot, 0.15) for foot in feet]
    return [box((width, 0.03, depth), (0, height - 0.03, 0), albedo), *legs]


def _chair(rng: np.random.Generator, albedo: np.ndarray) -> Prop:
    return seat(rng.uniform(0.42, 0.5), albedo)


def _desk(rng: np.random.Generator, albedo: np.ndarray) -> Prop:
    size = rng.uniform((0.8, 0.7, 0.5), (1.4, 0.8, 0.7))
    monitor = box((0.5, 0.35, 0.05), (rng.uniform(-0.15, 0.15), size[1], 0), 0.03)
    return join([*_on_legs(size.tolist(), albedo), monitor])


def _cabinet(rng: np.random.Generator, albedo: np.ndarray) -> Prop:
    return box(rng.uniform((0.4, 0.9, 0.3), (0.9, 1.9, 0.5)).tolist(), (0, 0, 0), albedo)


def _cartons(rng: np.random.Generator, albedo: np.ndarray) -> Prop:
    lower, upper = rng.uniform(0.35, 0.6, 3).tolist(), rng.uniform(0.2, 0.35, 3).tolist()
    top = box(upper, (0, lower[1], 0), random_albedo(rng)).placed((0, 0, 0), rng.uniform(0, 1.5))
    return join([box(lower, (0, 0, 0), albedo), top])


def _coat_stand(rng: np.random.Generator, albedo: np.ndarray) -> Prop:
    """As tall and as wide as a person, to mislead whatever looks for one."""
    height = rng.uniform(1.6, 1.85)
    coat = box((0.45, 0.85, 0.2), (0, height - 1.05, 0), albedo)
    pole, foot = box((0.04, height, 0.04), (0, 0, 0), 0.2), box((0.4, 0.03, 0.4), (0, 0, 0), 0.2)
    return join([coat, pole, foot])


_FURNITURE: tuple[Callable[[np.random.Generator, np.ndarray], Prop], ...] = (
    _chair,
    _desk,
    _cabinet,
    _cartons,
    _coat_stand,
)
