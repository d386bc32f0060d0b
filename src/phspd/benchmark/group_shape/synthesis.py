"""Silhouettes and keypoints of bodies drawn afresh, from which the proxy methods learn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np
import roma
import torch

from phspd.benchmark.group_shape.coarse import coarse_body
from phspd.benchmark.group_shape.measurements import size_slopes, sizes_of
from phspd.benchmark.group_shape.occlusion import as_detected, punch_holes
from phspd.benchmark.group_shape.proxy import COCO_POINTS, Picture, make_picture
from phspd.benchmark.group_shape.silhouettes import fill_silhouettes
from phspd.benchmark.group_shape.wardrobe import Wardrobe
from phspd.benchmark.tasks import MEASURES
from phspd.body.landmarks import keypoint_landmarks
from phspd.body.model import Body, SkinnedPoints, pose_skeleton
from phspd.body.skeleton import mirrored_order
from phspd.geometry.camera import Camera
from phspd.geometry.mesh import vertex_normals
from phspd.geometry.raster import NEAR_M
from phspd.learning.body_heads import facing_camera
from phspd.learning.network import Batch
from phspd.learning.pinhole import project
from phspd.simulation.appearance.figure import SMALLEST_ADULT_M
from phspd.storage.dataset.reader import Dataset
from phspd.storage.openpose import COCO_17_NAMES

MOST_BETAS = 32
ROOM = 1.1
"""A picture's side, over the person's longer one."""
LENS = Camera("synthetic", "color", "synthetic", 1, 1, np.eye(3))
_SHAPE_TRIES = 6
_DISTANCE_M = (1.6, 5.0)
_PITCH_ROLL_RAD = (0.17, 0.05)
_POSE_NOISE_RAD = 0.04
_MASK_EDGE_M = (0.001, 0.002)
"""The mean and deviation of how far outside the cloth a person's masks end."""
_MOST_KEYPOINT_BIAS_M = 0.02
"""Detectors learned where people click, not where bones turn, and all views share that error."""
_BIAS_SHARES = np.array([1.5 if "hip" in name else 0.7 for name in COCO_17_NAMES])[:, None]
_TWINS = list(mirrored_order(tuple(COCO_17_NAMES)))


def upright_poses(frames: Dataset) -> np.ndarray:
    """The labels' poses, turned from the axes of a level camera to y up."""
    rotations = roma.rotvec_to_rotmat(torch.from_numpy(frames.labels().pose))
    return roma.rotmat_to_rotvec(facing_camera(rotations)).numpy()


@dataclass(frozen=True, eq=False)
class Photographer:
    """A person's number fixes their shape, their clothes and their pictures."""

    body: Body
    poses: np.ndarray
    """(P, 24, 3) with y up."""
    pixels: int
    spread: float = 1.0
    """The deviation of each beta."""
    clothes: float = 1.0
    """A factor on the garments' gaps."""
    seed: int = 0

    def shoot(self, people: Sequence[int], shots: int) -> tuple[list[Picture], Batch]:
        """`silhouettes` as pictures, with the keypoints as a detector would find them."""
        masks, keypoints, truth = self.silhouettes(people, shots)
        square = replace(LENS, width=self.pixels, height=self.pixels)
        cameras = [replace(square, K=K) for K in truth.pop("K").double().numpy()]
        by_person = zip(people, np.split(keypoints, len(people)), strict=True)
        found = [as_detected(each, self.pixels / ROOM, self.rng(n, 1)) for n, each in by_person]
        seen = zip(cameras, masks, np.concatenate(found), strict=True)
        return [make_picture(c, mask * np.uint8(255), mask, k) for c, mask, k in seen], truth

    def silhouettes(
        self, people: Sequence[int], shots: int
    ) -> tuple[np.ndarray, np.ndarray, Batch]:
        """`shots` masks of each person in turn, their (17, 2) keypoints, and the truth.

        That is `betas`, `rotations`, `transl`, `joints`, `landmarks` and the camera's `K`.
        """
        rngs = [self.rng(number, 0) for number in people]
        betas, swelling, bias = _stacked([self._person(rng) for rng in rngs])
        clothes, spans = zip(*(self._wardrobe.choose(rng) for rng in rngs), strict=True)
        rotations, pelvis = self.views(rngs, shots)
        betas = betas[:, None]
        rest = self.body.rest_joints(betas)
        skeleton = pose_skeleton(rest, rotations, transl := pelvis - rest[..., 0, :])
        mesh, marks = self._coarse.mesh, self._landmarks
        offsets = swelling[:, None, None] * self._normals + torch.from_numpy(np.array(clothes))
        dressed = mesh.posed(mesh.shaped(betas) + offsets[:, None], skeleton).flatten(0, 1)
        clicked = marks.posed(marks.shaped(betas) + bias[:, None], skeleton).flatten(0, 1)

        K, pixels = self._framed(dressed)
        masks = fill_silhouettes(pixels, self._faces, self.pixels)
        for row, mask in enumerate(masks.view(np.uint8)):
            for span in spans[row // shots]:
                corners = pixels[row].T[span].round().astype(np.int32)
                cv2.fillConvexPoly(mask, cv2.convexHull(corners), (1,))
            punch_holes(mask, rngs[row // shots])
        truth = {
            "betas": betas.expand(-1, shots, -1),
            "rotations": rotations,
            "transl": transl,
            "joints": skeleton.joints,
            "landmarks": marks.posed(marks.shaped(betas), skeleton),
        }
        truth = {name: values.flatten(0, 1) for name, values in truth.items()}
        return masks, project(clicked, K).numpy(), truth | {"K": K}

    def views(
        self, rngs: Sequence[np.random.Generator], shots: int
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """For each generator and shot, (24, 3, 3) rotations and the pelvis in front of a camera."""
        pose, heading, tilt, pelvis = _stacked([self._views(rng, shots) for rng in rngs])
        rotations = roma.rotvec_to_rotmat(pose.flatten(0, 1))
        turn = roma.rotvec_to_rotmat(tilt) @ roma.rotvec_to_rotmat(heading)
        rotations[:, 0] = turn.flatten(0, 1) @ rotations[:, 0]
        return facing_camera(rotations).unflatten(0, (-1, shots)), pelvis

    def rng(self, person: int, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, purpose, person])

    def _framed(self, vertices: torch.Tensor) -> tuple[torch.Tensor, np.ndarray]:
        """For (N, V, 3) vertices, the `K` of a square around each mesh, and (N, 2, V) pixels."""
        plane = vertices.mT[:, :2] / vertices.mT[:, 2:].clamp(min=NEAR_M)
        low, high = plane.amin(2), plane.amax(2)
        focal = self.pixels / (ROOM * (high - low).amax(1, keepdim=True))
        K = torch.diag_embed(torch.cat([focal, focal, torch.ones_like(focal)], dim=1))
        K[:, :2, 2] = (self.pixels - 1 - focal * (low + high)) / 2
        return K, torch.addcmul(K[:, :2, 2:], plane, focal[..., None]).contiguous().numpy()

    def _person(self, rng: np.random.Generator) -> tuple[Any, ...]:
        """Betas, the masks' edge, and the detector's (17, 3) bias, alike on both sides."""
        count = min(self.body.num_betas, MOST_BETAS)
        # A linear model's smallest bodies are no healthy adult's.
        tries = rng.normal(0, self.spread, (_SHAPE_TRIES, count))
        is_adult = (tries @ size_slopes(self.body, count).T >= self._least_change).all(axis=1)
        bias = rng.normal(0, rng.uniform(0, _MOST_KEYPOINT_BIAS_M), (len(_TWINS), 3))
        bias = _BIAS_SHARES * (bias + bias[_TWINS] * [-1, 1, 1]) / 2**0.5
        return tries[is_adult.argmax()], rng.normal(*_MASK_EDGE_M), bias

    def _views(self, rng: np.random.Generator, shots: int) -> tuple[np.ndarray, ...]:
        pose = self.poses[rng.integers(len(self.poses), size=shots)]
        pose = pose + rng.normal(0, _POSE_NOISE_RAD, pose.shape)
        heading = rng.uniform(-np.pi, np.pi, (shots, 1)) * [0, 1, 0]
        tilt = rng.normal(0, [_PITCH_ROLL_RAD[0], 0, _PITCH_ROLL_RAD[1]], (shots, 3))
        pelvis = rng.normal(0, 0.2, (shots, 3))
        pelvis[:, 2] = rng.uniform(*_DISTANCE_M, shots)
        return pose, heading, tilt, pelvis

    @cached_property
    def _least_change(self) -> np.ndarray:
        least = np.array([SMALLEST_ADULT_M.get(name, 0) for name in MEASURES])
        return least - sizes_of(self.body, np.zeros(1))

    @cached_property
    def _coarse(self) -> Body:
        return coarse_body(self.body, self.pixels**2 // 8)

    @cached_property
    def _faces(self) -> np.ndarray:
        return self._coarse.faces.int().numpy()

    @cached_property
    def _normals(self) -> torch.Tensor:
        return vertex_normals(self._coarse.mesh.template, self._coarse.faces)

    @cached_property
    def _wardrobe(self) -> Wardrobe:
        return Wardrobe(self._coarse, self.clothes, self.seed)

    @cached_property
    def _landmarks(self) -> SkinnedPoints:
        index = torch.tensor(COCO_POINTS)[:, None]
        return keypoint_landmarks(self.body).blend(index, torch.ones(index.shape))


def _stacked(rows: Sequence[tuple[np.ndarray, ...]]) -> list[torch.Tensor]:
    return [torch.from_numpy(np.array(column, np.float32)) for column in zip(*rows, strict=True)]
