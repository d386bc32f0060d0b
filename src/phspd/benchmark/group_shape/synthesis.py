"""Silhouettes and keypoints of bodies drawn afresh, from which the proxy methods learn."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import roma
import torch

from phspd.benchmark.close_up import close_up
from phspd.benchmark.group_shape.coarse import coarse_body
from phspd.benchmark.group_shape.occlusion import as_detected, occlude, random_occluders
from phspd.benchmark.group_shape.proxy import COCO_POINTS, Picture, as_proxy, make_picture
from phspd.benchmark.learned.crops import crop_camera, resample
from phspd.body.landmarks import keypoint_landmarks
from phspd.body.model import Body, SkinnedPoints, pose_skeleton
from phspd.body.skeleton import JOINT_NAMES
from phspd.geometry.camera import Camera
from phspd.geometry.mesh import vertex_normals
from phspd.geometry.raster import render_depth
from phspd.learning.body_heads import facing_camera
from phspd.learning.network import Batch
from phspd.storage.dataset.reader import Dataset

MOST_BETAS = 32
LOOSENESS = 1.5
"""At this, clothes add as much to a silhouette as the studio's draped ones do: about a sixth."""
_LENS = Camera("synthetic", "color", "synthetic", 1, 1, np.eye(3))
_DISTANCE_M = (1.6, 5.0)
_PITCH_ROLL_RAD = (0.17, 0.05)
_POSE_NOISE_RAD = 0.04
_CROP_ROOM, _CROP_SHIFT = (1.1, 1.35), 0.04
_MOST_DRAWN_PIXELS = 384
# For each garment: the joints whose skin it covers, how often it is worn, and its greatest gap.
_GARMENTS = (
    (("spine1", "spine2", "spine3", "collar", "shoulder"), 0.95, 0.025),
    (("elbow",), 0.5, 0.02),
    (("pelvis", "hip"), 0.95, 0.025),
    (("knee",), 0.7, 0.03),
    (("ankle", "foot"), 0.8, 0.015),
    (("head",), 0.9, 0.02),
)
_COVERED = np.array([[n.split("_")[-1] in g[0] for n in JOINT_NAMES] for g in _GARMENTS])
_WORN, _MOST_GAP_M = np.array([garment[1:] for garment in _GARMENTS]).T


def upright_poses(frames: Dataset) -> np.ndarray:
    """The labels' poses, turned from the axes of a level camera to y up."""
    rotations = roma.rotvec_to_rotmat(torch.from_numpy(frames.labels().pose))
    return roma.rotmat_to_rotvec(facing_camera(rotations)).numpy()


def outline(
    vertices: np.ndarray,
    faces: np.ndarray,
    points: np.ndarray,
    pixels: int,
    rng: np.random.Generator,
) -> Picture:
    """A mesh and its (17, 3) keypoints, in a camera's frame, as a detector would find them."""
    room = rng.uniform(*_CROP_ROOM)
    camera = close_up(_LENS, vertices, pixels, room, rng.uniform(-_CROP_SHIFT, _CROP_SHIFT, 2))
    mask = render_depth(camera, vertices, faces) > 0
    keypoints = as_detected(camera.project(points)[0], pixels / room, rng)
    return make_picture(camera, mask * np.uint8(255), mask, keypoints)


@dataclass(frozen=True, eq=False)
class Photographer:
    """A person's number fixes their shape and clothes, and a shot's number all the rest."""

    body: Body
    poses: np.ndarray
    """(P, 24, 3) with y up."""
    size: int
    """Of the crops that will be made, for which the mesh and the pictures are fine enough."""
    spread: float = 1.0
    """The deviation of each beta."""
    clothes: float = LOOSENESS
    """A factor on the garments' gaps."""
    seed: int = 0

    def shoot(self, people: Sequence[int], shots: Sequence[int]) -> tuple[list[Picture], Batch]:
        """Whole pictures, and the true `betas`, `rotations`, `transl`, `joints` and `landmarks`."""
        rngs = [
            np.random.default_rng([self.seed, 1, *key]) for key in zip(people, shots, strict=True)
        ]
        betas, gaps = _stacked([self._person(number) for number in people])
        rotations, pelvis = self.views(rngs)
        rest = self.body.rest_joints(betas)
        skeleton = pose_skeleton(rest, rotations, pelvis - rest[:, 0])
        mesh, marks = self._coarse.mesh, self._landmarks
        dressed = mesh.shaped(betas) + (gaps @ mesh.weights.T)[..., None] * self._normals
        vertices = mesh.posed(dressed, skeleton).numpy()
        landmarks = marks.posed(marks.shaped(betas), skeleton)[:, COCO_POINTS]
        faces, pixels = self._coarse.faces.int().numpy(), min(2 * self.size, _MOST_DRAWN_PIXELS)
        pictures = [
            outline(each, faces, points, pixels, rng)
            for each, points, rng in zip(vertices, landmarks.numpy(), rngs, strict=True)
        ]
        truth = {"betas": betas, "rotations": rotations, "transl": pelvis - rest[:, 0]}
        return pictures, truth | {"joints": skeleton.joints, "landmarks": landmarks}

    def views(self, rngs: Sequence[np.random.Generator]) -> tuple[torch.Tensor, torch.Tensor]:
        """For each generator, (24, 3, 3) rotations and the pelvis in front of a camera."""
        pose, heading, tilt, pelvis = _stacked([self._view(rng) for rng in rngs])
        rotations = roma.rotvec_to_rotmat(pose)
        turn = roma.rotvec_to_rotmat(tilt) @ roma.rotvec_to_rotmat(heading)
        rotations[:, 0] = turn @ rotations[:, 0]
        return facing_camera(rotations), pelvis

    def _person(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """Betas, and the gap between skin and cloth around each joint."""
        rng = np.random.default_rng([self.seed, 0, number])
        betas = rng.normal(0, self.spread, min(self.body.num_betas, MOST_BETAS))
        gaps = (rng.random(len(_WORN)) < _WORN) * rng.uniform(0.1, 1, len(_WORN)) * _MOST_GAP_M
        return betas, self.clothes * (gaps @ _COVERED) * rng.uniform(0.7, 1.3, 24)

    def _view(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        pose = self.poses[rng.integers(len(self.poses))] + rng.normal(0, _POSE_NOISE_RAD, (24, 3))
        pitch, roll = rng.normal(0, _PITCH_ROLL_RAD)
        heading = np.array([0, rng.uniform(-np.pi, np.pi), 0])
        pelvis = np.append(rng.normal(0, 0.2, 2), rng.uniform(*_DISTANCE_M))
        return pose, heading, np.array([pitch, 0, roll]), pelvis

    @cached_property
    def _coarse(self) -> Body:
        return coarse_body(self.body, self.size**2 // 2)

    @cached_property
    def _normals(self) -> torch.Tensor:
        return vertex_normals(self._coarse.mesh.template, self._coarse.faces)

    @cached_property
    def _landmarks(self) -> SkinnedPoints:
        return keypoint_landmarks(self.body)


@dataclass(frozen=True, eq=False)
class DrawnExamples(Sequence):
    """One cropped and perhaps occluded picture of each of these people, made when asked for."""

    photographer: Photographer
    people: range

    def __len__(self) -> int:
        return len(self.people)

    def __getitem__(self, row: Any) -> Any:
        return self.__getitems__([row])[0]

    def __getitems__(self, rows: Sequence[int]) -> list[Batch]:
        """Torch's loader asks for a batch at once, which is posed at once."""
        people = [self.people[row] for row in rows]
        pictures, truth = self.photographer.shoot(people, [0] * len(rows))
        examples = []
        for index, (person, picture) in enumerate(zip(people, pictures, strict=True)):
            rng = np.random.default_rng([self.photographer.seed, 2, person])
            inputs = self._cropped(occlude(picture, random_occluders(rng), rng))
            examples.append(inputs | {name: values[index] for name, values in truth.items()})
        return examples

    def _cropped(self, picture: Picture) -> Batch:
        proxy = as_proxy(picture)
        assert proxy.joints2d is not None
        crop = crop_camera(proxy.camera, proxy.box, self.photographer.size)
        arrays = {
            "image": resample(proxy.image, proxy.camera, crop).transpose(2, 0, 1) / 255,
            "joints2d": crop.project(proxy.camera.rays(proxy.joints2d))[0],
            "K": crop.K,
        }
        return {name: torch.from_numpy(a.astype(np.float32)) for name, a in arrays.items()}


def _stacked(rows: Sequence[tuple[np.ndarray, ...]]) -> list[torch.Tensor]:
    return [torch.from_numpy(np.array(column, np.float32)) for column in zip(*rows, strict=True)]
