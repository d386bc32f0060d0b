"""Training samples for the depth network: the studio's people, seen from anywhere in any room."""

from dataclasses import dataclass, replace

import numpy as np

from phspd.geometry.camera import Camera
from phspd.geometry.mesh import unit
from phspd.geometry.raster import render_depth
from phspd.learning.depth_crops import Crops, crop_centre
from phspd.learning.depth_net import KEYPOINTS
from phspd.learning.depth_net_training import NO_READING_MM, SAMPLE_METRES, SAMPLE_PIXELS, Samples
from phspd.simulation.accessories import ellipsoid, random_accessories
from phspd.simulation.depth_sensor import AZURE_KINECT, KINECT_V2, DepthSensor
from phspd.simulation.limbs import Y
from phspd.simulation.person import make_person
from phspd.simulation.props import Prop, box, join, random_furniture, seat
from phspd.simulation.random_poses import random_poses, random_splits
from phspd.simulation.room import empty_room

FIRST_PERSON = 1 << 32
"""Far from any seed that a simulated take is likely to use."""
SCENES, VIEWS = 64, 4
_SPLITS = 10
_LEAST_VISIBLE_PIXELS = 200


@dataclass(frozen=True)
class _Figure:
    """Somebody on the floor, over the origin."""

    mesh: Prop
    joints: np.ndarray
    keypoints: np.ndarray


def make_samples(seed: int) -> Samples:
    """One person in `SCENES` poses and rooms, each from `VIEWS` places."""
    rng = np.random.default_rng(seed)
    figures = _figures(seed, rng)
    furniture = [random_furniture(rng) for _ in range(16)]
    # Samples have about a third of a sensor's resolution, which widens its faults at edges.
    sensors = [
        replace(model, edge_holes=model.edge_holes * share, edge_flying=model.edge_flying * share)
        for model in (KINECT_V2, AZURE_KINECT)
        for share in (0.1, 0.3, 0.6)
    ]
    samples = []
    for index, figure in enumerate(figures):
        clutter = _clutter(figure, furniture, rng)
        empty = rng.random() < 0.14
        if empty:
            figure = _decoy(furniture, clutter, rng)
        if rng.random() < 0.2:
            clutter.append(_somewhere(figures[index - 1].mesh, 1.2 if empty else 0.75, 1.7, rng))
        for _ in range(VIEWS):
            samples.append(_view(figure, empty, clutter, sensors[rng.integers(len(sensors))], rng))
    return Samples(*map(np.array, zip(*samples, strict=True)))


def _figures(seed: int, rng: np.random.Generator) -> list[_Figure]:
    person = make_person(
        FIRST_PERSON + seed, rng.uniform(0, 0.05) if rng.random() < 0.25 else None, 0
    )
    pose = np.concatenate(
        [
            random_poses(person.rest_joints, SCENES - _SPLITS, rng),
            random_splits(person.rest_joints, _SPLITS, rng),
        ]
    )
    posed = person.pose(pose, np.zeros((SCENES, 3)), rng.uniform(0, 100, SCENES))
    rest = person.pose(np.zeros((1, 24, 3)), np.zeros((1, 3)), np.zeros(1))
    trunk_and_legs = np.flatnonzero(np.abs(rest.clothed[0, :, 0]) < rest.joints[0, 16, 0] + 0.05)
    figures = []
    for vertices, joints, keypoints in zip(
        posed.clothed, posed.joints, posed.keypoints, strict=True
    ):
        extras = random_accessories(joints, vertices[trunk_and_legs], rng)
        mesh = join([Prop(vertices, person.clothed_faces, person.albedo), *extras])
        shift = -crop_centre(keypoints)
        shift[1] = (rng.uniform(0, 0.5) if rng.random() < 0.1 else 0) - vertices[:, 1].min()
        figures.append(_Figure(mesh.placed(shift), joints + shift, keypoints + shift))
    return figures


def _decoy(furniture: list[Prop], clutter: list[Prop], rng: np.random.Generator) -> _Figure:
    """What a search aims at in an empty room: furniture, or a corner of the floor or ceiling."""
    pieces = [furniture[index] for index in rng.integers(len(furniture), size=2)]
    mesh = _somewhere(pieces[0], 0, 0.25, rng)
    if rng.random() < 0.4:
        clutter.append(_somewhere(pieces[1], 0.4, 0.9, rng))
    height = rng.uniform(0.3, 0.8) * mesh.vertices[:, 1].max()
    if rng.random() < 0.2:
        mesh, height = (
            box((0.1, 0.1, 0.1), (0, 0, 0), 0.5),
            rng.choice([0.2, 2.7, rng.uniform(0, 3)]),
        )
    spot = np.tile(height * Y, (KEYPOINTS, 1))
    return _Figure(mesh, spot, spot)


def _somewhere(prop: Prop, nearest: float, farthest: float, rng: np.random.Generator) -> Prop:
    bearing, heading = rng.uniform(0, 2 * np.pi, 2)
    spot = rng.uniform(nearest, farthest) * np.array([np.sin(bearing), 0, np.cos(bearing)])
    return prop.placed(spot, heading)


def _clutter(figure: _Figure, furniture: list[Prop], rng: np.random.Generator) -> list[Prop]:
    pieces = [furniture[i] for i in rng.integers(len(furniture), size=rng.integers(5))]
    if rng.random() < 0.3:
        centre = rng.uniform(0.1, 1.6) * Y
        pieces += [
            ellipsoid(centre + rng.normal(0, 0.15, 3), rng.uniform(0.04, 0.35, 3), rng)
            for _ in range(rng.integers(1, 4))
        ]
    if rng.random() < 0.2:
        pieces.append(box(rng.uniform((0.03, 0.2, 0.03), (1, 2, 1)).tolist(), (0, 0, 0), 0.5))
    clutter = [_somewhere(piece, 0.75, 2.0, rng) for piece in pieces]
    hips, knees = figure.joints[[1, 2]].mean(axis=0), figure.joints[[4, 5]].mean(axis=0)
    x, drop, z = hips - knees
    if 0.35 < hips[1] < 0.8 and drop < 0.2 and rng.random() < 0.7:
        chair = seat(hips[1] - 0.11, 0.5, backrest=rng.random() < 0.7)
        clutter.append(chair.placed(hips * [1, 0, 1], np.arctan2(-x, -z)))
    return clutter


def _aim(centre: np.ndarray, rng: np.random.Generator) -> Crops:
    """A camera at any range and height, aimed as roughly as a search or a tracker would."""
    distance = 1.3 * 4 ** rng.beta(1.3, 1.5)
    rise = rng.uniform(0.3, 2.4) - centre[1] if rng.random() < 0.93 else rng.uniform(0, distance)
    elevation, bearing = np.arcsin(np.clip(rise / distance, -0.97, 0.97)), rng.uniform(0, 2 * np.pi)
    level = np.array([np.sin(bearing), 0, np.cos(bearing)])
    position = centre + distance * (np.cos(elevation) * level + np.sin(elevation) * Y)
    miss = rng.uniform(0, 0.55 if rng.random() < 0.15 else 0.2) * unit(rng.normal(size=3))
    up = Y + rng.normal(0, 0.04, 3) if rng.random() < 0.93 else rng.normal(size=3)
    return Crops.facing(position[None], (centre + miss)[None], up[None])


def _view(
    figure: _Figure, empty: bool, clutter: list[Prop], sensor: DepthSensor, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    crops = _aim(crop_centre(figure.keypoints), rng)
    camera = crops.camera(0, SAMPLE_PIXELS, SAMPLE_METRES)
    background = _background(camera, figure, clutter, rng)
    body = render_depth(camera, figure.mesh.vertices, figure.mesh.faces)
    visible = (body > 0) & ((body < background) | (background == 0))
    clean = np.where(visible, body, background)
    depth = sensor.measure(clean, camera, rng)
    visible &= depth > 0
    if rng.random() < 0.25:
        depth *= visible  # the background was removed
    depth_mm = np.where(depth > 0, (depth - crops.ranges[0]) * 1000, NO_READING_MM).astype(np.int16)
    points = crops.from_world(figure.keypoints[None])[0]
    present = not empty and visible.sum() >= _LEAST_VISIBLE_PIXELS
    return depth_mm, points, crops.R_crop_world[0] @ Y, bool(present)


def _background(
    camera: Camera, figure: _Figure, clutter: list[Prop], rng: np.random.Generator
) -> np.ndarray:
    inside = np.vstack([figure.keypoints, camera.position])
    low, high = inside.min(axis=0) - 0.1, inside.max(axis=0) + 0.1
    gaps = 3.5 * rng.random((2, 2)) ** 1.5
    ceiling = max(high[1], rng.uniform(2.3, 3.5))
    room = join([empty_room(rng, low[::2] - gaps[0], high[::2] + gaps[1], ceiling), *clutter])
    return render_depth(camera, room.vertices, room.faces)
