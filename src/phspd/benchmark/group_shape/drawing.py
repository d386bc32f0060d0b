"""The body coloured by how far each point of it may be off."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch

from phspd.benchmark.close_up import close_up
from phspd.benchmark.group_shape.combination import Shape
from phspd.benchmark.group_shape.grouping import Estimate
from phspd.benchmark.group_shape.proxy import keypoints_of
from phspd.benchmark.learned.crops import crop_camera, resample
from phspd.benchmark.method import Observation, Prediction
from phspd.body.model import Body
from phspd.geometry.camera import Camera
from phspd.geometry.mesh import unit, vertex_normals
from phspd.geometry.raster import rasterise

MOST_DRAWN = 8
_TILE, _BAR, _SAMPLES = 256, 44, 48
_MOST_SHAPE_CM, _MOST_POSE_CM = 3, 40
_COLORS = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[None], cv2.COLORMAP_PLASMA)[0, :, ::-1]
_NO_COLOR = (190, 200, 215)
_LENS = Camera("drawing", "color", "drawing", 1, 1, np.eye(3))


def draw_uncertainty(
    body: Body, images: Sequence[Observation], predictions: Sequence[Prediction], shape: Shape
) -> np.ndarray:
    """RGB: the group's shape from the front and the side, then each image over its own body."""
    rng = np.random.default_rng(0)
    rows = np.unique(np.linspace(0, len(images) - 1, MOST_DRAWN).round().astype(int))
    each = np.hstack([_image_column(body, images[row], predictions[row], rng) for row in rows])
    keys = (
        _key(_TILE, "shape", _MOST_SHAPE_CM, shape.covariance is not None),
        _key(
            each.shape[1], "each image's pose", _MOST_POSE_CM, isinstance(predictions[0], Estimate)
        ),
    )
    return np.vstack([np.hstack([_shape_column(body, shape, rng), each]), np.hstack(keys)])


def _shape_column(body: Body, shape: Shape, rng: np.random.Generator) -> np.ndarray:
    vertices, faces, doubt = _at_rest(body, shape.betas), body.faces.numpy(), None
    if shape.covariance is not None:
        drawn = rng.multivariate_normal(shape.betas, shape.covariance, _SAMPLES)
        outward = ((_at_rest(body, drawn) - vertices) * vertex_normals(vertices, faces)).sum(-1)
        doubt = 100 * outward.std(axis=0) / _MOST_SHAPE_CM
    tiles = []
    for turned in (vertices * [1, -1, -1], vertices[:, ::-1] * [1, -1, 1]):
        placed = turned + np.array([0, 0, 8])
        tiles.append(_painted(close_up(_LENS, placed, _TILE, 1.08), placed, faces, doubt))
    return np.vstack(tiles)


def _at_rest(body: Body, betas: np.ndarray) -> np.ndarray:
    """Each point about its own joints, so that a longer bone does not look like a thicker limb."""
    shape = torch.tensor(betas, dtype=torch.float32)
    moved = body.rest_joints(shape) - body.rest_joints(shape.reshape(-1, betas.shape[-1]).mean(0))
    return (body.mesh.shaped(shape) - body.mesh.weights @ moved).numpy()


def _image_column(
    body: Body, seen: Observation, found: Prediction, rng: np.random.Generator
) -> np.ndarray:
    crop = crop_camera(seen.camera, seen.box, _TILE)
    shown = resample(seen.channels[:3].transpose(1, 2, 0), seen.camera, crop)
    photo = np.ascontiguousarray(255 * shown.clip(0, 1), np.uint8)
    if seen.mask is not None:
        mask = (resample(seen.mask, seen.camera, crop) > 0.5).astype(np.uint8)
        outlines = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
        cv2.drawContours(photo, outlines, -1, (0, 255, 120))
    points = keypoints_of(seen)
    for point in crop.project(seen.camera.rays(points[seen.camera.contains(points)]))[0]:
        cv2.circle(photo, point.round().astype(int).tolist(), 2, (255, 60, 60), -1)

    betas, pose, transl = (torch.tensor(v).float() for v in (found.betas, found.pose, found.transl))
    vertices, doubt = body(betas, pose, transl).vertices.numpy(), None
    if isinstance(found, Estimate):
        poses = pose.repeat(_SAMPLES, 1, 1)
        poses[:, 1:] += torch.tensor(rng.normal(0, found.pose_variance**0.5, (_SAMPLES, 23, 3)))
        spread = body(betas, poses, transl.expand(_SAMPLES, 3)).vertices.var(0).sum(1).sqrt()
        doubt = 100 * spread.numpy() / _MOST_POSE_CM
    whole = close_up(_LENS, vertices, _TILE, 1.15)
    return np.vstack([photo, _painted(whole, vertices, body.faces.numpy(), doubt)])


def _painted(
    camera: Camera, vertices: np.ndarray, faces: np.ndarray, doubt: np.ndarray | None
) -> np.ndarray:
    """`doubt` runs from 0 to 1 over the colours."""
    colors = _NO_COLOR if doubt is None else _COLORS[(255 * doubt.clip(0, 1)).astype(int)]
    facing = -(vertex_normals(vertices, faces) * unit(vertices)).sum(1, keepdims=True)
    raster = rasterise(camera, vertices, faces)
    lit = raster.interpolate((0.55 + 0.45 * facing.clip(0, 1)) * colors)
    return np.where(raster.mask[..., None], lit, 255).astype(np.uint8)


def _key(width: int, title: str, most_cm: int, has_doubt: bool) -> np.ndarray:
    key = np.full((_BAR, width, 3), 255, np.uint8)
    if has_doubt:
        key[26:38, 8 : _TILE - 8] = _COLORS[np.linspace(0, 255, _TILE - 16).astype(int)]
        title += f": SD 0 to {most_cm} cm"
    cv2.putText(key, title, (8, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.42, (0, 0, 0), 1, cv2.LINE_AA)
    return key
