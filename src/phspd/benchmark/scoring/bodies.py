"""The pose, shape and girths tasks. Torch is imported only when there are parameters to pose."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from phspd.benchmark.metrics.alignment import lengths
from phspd.benchmark.metrics.pose import pelvis, pose_errors
from phspd.benchmark.scoring.hints import pose_hints, unit_hint
from phspd.benchmark.scoring.pairing import Errors, Pairing
from phspd.benchmark.scoring.pictures import draw_points, draw_skeletons
from phspd.benchmark.submission import PARAMETERS
from phspd.benchmark.tasks import GIRTHS, MEASURES

if TYPE_CHECKING:
    from phspd.body.model import Body

_JOINT_BATCH, _MESH_BATCH = 4096, 32
_MOST_RADIANS = 4 * np.pi


def score_pose(pairing: Pairing) -> Errors:
    truth, messages = pairing.in_view(pairing.labels.joints), []
    if pairing.has("joints") or not pairing.has(*PARAMETERS):
        predicted = pairing.column("joints")
    else:
        predicted, messages = _joints(pairing.body, pairing.parameters), _angle_hints(pairing)
    messages += pose_hints(predicted, truth, np.arange(24))

    def draw(place: int) -> np.ndarray:
        both = np.array([predicted[place], truth[place]])
        return draw_skeletons(*(both - pelvis(both)))

    return Errors(pose_errors(predicted, truth), messages, draw)


def score_shape(pairing: Pairing) -> Errors:
    def meshes(places: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Posed, their pelvises, and at rest; each for the prediction and then the truth."""
        found = posed_bodies(pairing.body, pairing.parameters, places)
        vertices, middle, at_rest = posed_bodies(pairing.body, pairing.labels[:3], places)
        truth = pairing.in_view(vertices, places), pairing.in_view(middle, places), at_rest
        return np.array([found[0], truth[0]]), found[1] - truth[1], found[2] - truth[2]

    def draw(place: int) -> np.ndarray:
        (predicted, truth), shift, _ = meshes(slice(place, place + 1))
        return draw_points((predicted - shift)[0], truth[0])

    parts = []
    with pairing.progress() as advance:
        for places in _batches(len(pairing), _MESH_BATCH):
            (predicted, truth), shift, at_rest = meshes(places)
            offsets = predicted - truth - shift, predicted - truth, at_rest
            parts.append([1000 * lengths(each).mean(axis=1, dtype=float) for each in offsets])
            advance(len(shift))
    names = "pel_vertex_mm", "vertex_mm", "rest_vertex_mm"
    return Errors(dict(zip(names, np.hstack(parts), strict=True)), _angle_hints(pairing), draw)


def score_girths(pairing: Pairing) -> Errors:
    if pairing.has("girths") or not pairing.has("betas"):
        predicted = pairing.column("girths").astype(float)
    else:
        predicted = _measured(pairing, pairing.betas)
    truth = true_girths(pairing)
    errors = dict(zip(MEASURES, 100 * np.abs(predicted - truth).T, strict=True))
    overall = np.sqrt(np.mean([errors[name] ** 2 for name in GIRTHS], axis=0))
    by_frame = {"girth_rmse_cm": overall, **{f"{n}_rmse_cm": errors[n] for n in MEASURES}}
    return Errors(by_frame, unit_hint("girths", float(np.median(predicted / truth))))


def true_girths(pairing: Pairing) -> np.ndarray:
    """(frames, `MEASURES`): the take's own where it states them, else those of the label's body."""
    truth = np.empty((len(pairing), len(MEASURES)))
    for take, places in pairing.frames.index.groupby("take", observed=True).indices.items():
        if (stated := pairing.frames.takes[str(take)].details.get("girths")) is not None:
            truth[places] = [stated[name] for name in MEASURES]
        else:
            truth[places] = _measured(pairing, pairing.labels.betas[places])
    return truth


def posed_bodies(
    body: "Body", parameters: Sequence[np.ndarray], places: slice
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The vertices, the pelvis, and the vertices at rest about their own pelvis."""
    import torch

    betas, pose, transl = (torch.from_numpy(values[places]) for values in parameters)
    skeleton, at_rest = body.skeleton(betas, pose, transl), body.rest_vertices(betas)
    vertices = body.mesh.posed(at_rest, skeleton).numpy()
    centred = at_rest.numpy() - pelvis(skeleton.rest_joints.numpy())
    return vertices, pelvis(skeleton.joints.numpy()), centred


def _joints(body: "Body", parameters: Sequence[np.ndarray]) -> np.ndarray:
    import torch

    tensors = [torch.from_numpy(values) for values in parameters]
    batches = _batches(len(parameters[0]), _JOINT_BATCH)
    return np.concatenate([body.skeleton(*(t[b] for t in tensors)).joints.numpy() for b in batches])


def _measured(pairing: Pairing, betas: np.ndarray) -> np.ndarray:
    from phspd.body.girths import measure_body

    shapes, inverse = np.unique(betas, axis=0, return_inverse=True)
    sizes = [measure_body(pairing.body, shape) for shape in shapes]
    return np.array([[size[name] for name in MEASURES] for size in sizes])[inverse.ravel()]


def _angle_hints(pairing: Pairing) -> list[str]:
    if np.median(lengths(pairing.parameters[1]).max(axis=1)) < _MOST_RADIANS:
        return []
    return ["The pose turns joints many times round, so it is probably in degrees. Give radians."]


def _batches(count: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))
