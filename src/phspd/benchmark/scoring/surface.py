"""The clothed-surface task."""

from functools import partial

import numpy as np

from phspd.benchmark.metrics.alignment import lengths
from phspd.benchmark.metrics.surface import SCALE_POINTS, Cloud, surface_errors, thinned
from phspd.benchmark.scoring.bodies import posed_bodies
from phspd.benchmark.scoring.hints import AXIS_CHANGES, axes_hint, unit_hint
from phspd.benchmark.scoring.pairing import Errors, Pairing
from phspd.benchmark.scoring.pictures import draw_points
from phspd.benchmark.submission import PARAMETERS, Mesh, read_mesh
from phspd.benchmark.tasks import METRICS
from phspd.benchmark.views import view_of
from phspd.geometry.camera import transform_points

_NAMES = list(METRICS["surface"])
_FEWEST_POINTS = 10
_HINT_FRAMES = 6
_CLEAR_GAIN = 0.7
"""ICP brings even an upturned mesh fairly near, so less is asked than of joints."""


def score_surface(pairing: Pairing) -> Errors:
    """The meshes if any frame has one, and else the bodies of the parameters."""
    has_meshes = any(pairing.submission.mesh_file(row).exists() for row in pairing.rows)
    if has_meshes or not pairing.has(*PARAMETERS):
        mesh_of = partial(_submitted_mesh, pairing)
    else:
        mesh_of = partial(_body_mesh, pairing, pairing.parameters)

    def read(place: int) -> tuple[Mesh, np.ndarray]:
        return mesh_of(place), _points(pairing, place)

    def draw(place: int) -> np.ndarray:
        (vertices, faces), cloud = mesh_of(place), Cloud(_points(pairing, place))
        return draw_points(cloud.scaled(cloud.centred(vertices, faces), faces), cloud.points)

    measured = pairing.each(_measure, map(read, range(len(pairing))))
    values, has_truth = map(np.array, zip(*measured, strict=True))
    scored = np.flatnonzero(has_truth)
    sampled = thinned(scored, _HINT_FRAMES) if len(scored) else scored
    messages = _hints(list(map(read, sampled.tolist())))
    return Errors(dict(zip(_NAMES, values.T, strict=True)), messages, draw, has_truth)


def _measure(frame: tuple[Mesh, np.ndarray]) -> tuple[list[float], bool]:
    mesh, points = frame
    if len(points) < _FEWEST_POINTS:
        return [0.0] * len(_NAMES), False
    errors = surface_errors(*mesh, points)
    return [errors[name] for name in _NAMES], True


def _submitted_mesh(pairing: Pairing, place: int) -> Mesh:
    return read_mesh(pairing.submission.mesh_file(pairing.rows[place]))


def _body_mesh(pairing: Pairing, parameters: tuple[np.ndarray, ...], place: int) -> Mesh:
    vertices, *_ = posed_bodies(pairing.body, parameters, slice(place, place + 1))
    return Mesh(vertices[0], pairing.body.faces.numpy())


def _points(pairing: Pairing, place: int) -> np.ndarray:
    sample = pairing.frames[place]
    points = sample.points
    assert points is not None
    return transform_points(view_of(sample, pairing.view).camera.T_camera_world, points)


def _hints(frames: list[tuple[Mesh, np.ndarray]]) -> list[str]:
    if not frames:
        return []
    ratios, gaps = [], []
    for mesh, points in frames:
        ratios.append(lengths(mesh.vertices.std(axis=0)) / lengths(points.std(axis=0)))
        cloud = Cloud(points)
        sized = cloud.roughly_scaled(cloud.centred(*mesh), mesh.faces)
        start, middle = thinned(sized, SCALE_POINTS), cloud.points.mean(axis=0)
        flipped = ((start - middle) @ change.T + middle for change in AXIS_CHANGES[:8])
        gaps.append([cloud.align(vertices)[1].mean() for vertices in flipped])
    gap = np.mean(gaps, axis=0)
    hints = unit_hint("meshes", float(np.median(ratios)))
    if gap.min() < _CLEAR_GAIN * gap[0]:
        hints.append(axes_hint("meshes", AXIS_CHANGES[gap.argmin()]))
    return hints
