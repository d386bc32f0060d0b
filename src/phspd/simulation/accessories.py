"""What people wear and carry that does not follow their skin: coats, skirts, bags, held things."""

from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation

from phspd.geometry.mesh import unit
from phspd.simulation.limbs import Y
from phspd.simulation.props import Prop, box

_SIDES = 16
_ANGLES = np.linspace(0, 2 * np.pi, _SIDES, endpoint=False)
_CIRCLE = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1)


def random_accessories(
    joints: np.ndarray, skin: np.ndarray, rng: np.random.Generator
) -> list[Prop]:
    """For a body's (24, 3) joints and the (N, 3) surface of its trunk and legs; often none."""
    left, up = unit(joints[16] - joints[17]), unit(joints[12] - joints[0])
    forward = unit(np.cross(left, up))
    props = []
    if rng.random() < 0.14:
        props.append(_drape(joints, skin, rng))
    if rng.random() < 0.2:  # big hair, a hood or a hat
        centre = joints[15] + rng.uniform(-0.05, 0.12) * up - rng.uniform(0.01, 0.07) * forward
        props.append(ellipsoid(centre, rng.uniform(0.06, 0.13, 3), rng))
    if rng.random() < 0.04:  # a rucksack
        props.append(ellipsoid(joints[6] - 0.17 * forward, rng.uniform(0.1, 0.2, 3), rng))
    for hand in joints[[22, 23]]:
        if rng.random() < 0.1:
            props.append(_held(hand, rng))
    return props


def ellipsoid(centre: np.ndarray, radii: np.ndarray, rng: np.random.Generator) -> Prop:
    """Turned any way."""
    latitude = np.linspace(0, np.pi, 9)[:, None, None]
    rings = np.sin(latitude) * np.insert(_CIRCLE, 1, 0, axis=1) + np.cos(latitude) * Y
    return _tube((rings * radii) @ _any_rotation(rng) + centre)


def _any_rotation(rng: np.random.Generator) -> np.ndarray:
    return Rotation.from_quat(rng.normal(size=4)).as_matrix()


def _held(hand: np.ndarray, rng: np.random.Generator) -> Prop:
    """A ball, a stick, a book or a cup."""
    kind = rng.integers(4)
    if kind == 0:
        radius = rng.uniform(0.04, 0.13)
        return ellipsoid(hand + radius * unit(rng.normal(size=3)), np.full(3, radius), rng)
    size = [(0.03, 1.0, 0.03), (0.22, 0.3, 0.04), (0.1, 0.2, 0.1)][kind - 1] * rng.uniform(
        0.5, 1.5, 3
    )
    thing = box(size.tolist(), (0, -size[1] * rng.uniform(0, 0.5), 0), 0.5)
    return Prop(thing.vertices @ _any_rotation(rng) + hand, thing.faces, thing.albedo)


def _drape(joints: np.ndarray, skin: np.ndarray, rng: np.random.Generator) -> Prop:
    """A jacket, coat or skirt: a tube round the body that, like cloth, only widens downwards."""
    hips, knees = joints[[1, 2]].mean(axis=0), joints[[4, 5]].mean(axis=0)
    top = joints[9] if rng.random() < 0.8 else joints[3]
    down = unit(hips - top)
    if down @ (knees - hips) > 0.3:
        hem = hips + (knees - hips) * (
            rng.uniform(0.3, 1.3) if rng.random() < 0.3 else rng.uniform(0, 0.3)
        )
    else:
        hem = hips - 0.05 * down
    length, down = np.linalg.norm(hem - top), unit(hem - top)
    forward = unit(np.cross(down, joints[1] - joints[2]))
    outward = _CIRCLE @ np.stack([forward, np.cross(down, forward)])
    levels, near = np.linspace(0, length, 7), skin - top
    depth, reach = near @ down, near @ outward.T
    beside = (np.abs(depth - levels[:, None]) < 0.04) & (reach.max(axis=1) < 0.33)
    radii = np.maximum.accumulate([reach[ring].max(axis=0, initial=0.08) for ring in beside])
    flare = rng.uniform(0, 0.05) + rng.normal(0, 0.008, _SIDES)
    radii += np.linspace(0, 1, 7)[:, None] * flare
    radii[0] *= 0.8
    return _tube(top + levels[:, None, None] * down + radii[..., None] * outward)


def _tube(rings: np.ndarray) -> Prop:
    vertices = rings.reshape(-1, 3)
    return Prop(vertices, _tube_faces(len(rings)), np.full(vertices.shape, 0.5, np.float32))


@cache
def _tube_faces(rings: int) -> np.ndarray:
    here = np.arange(rings * _SIDES, dtype=np.int32).reshape(rings, _SIDES)
    beside = np.roll(here, 1, axis=1)
    corners = [here[:-1], beside[:-1], here[1:], here[1:], beside[:-1], beside[1:]]
    return np.stack(corners, axis=-1).reshape(-1, 3)
