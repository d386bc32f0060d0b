"""PHSPD's published annotation recipe, which is the baseline for the tuned one.

One frame at a time: SMPLify-X on the depth-lifted 3D joints in five stages of L-BFGS, then L-BFGS
on the mean distance from the vertices to their nearest points (Zou et al., arXiv 2108.06834).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import roma
import torch
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from torch import Tensor

from phspd.annotation.keypoints.anatomy import keypoints_of
from phspd.body.landmarks import keypoint_landmarks
from phspd.body.model import Body, PosedSkeleton
from phspd.errors import PhspdError
from phspd.fitting.parameters import ROOT, unpack
from phspd.fitting.priors import pose_prior
from phspd.geometry.camera import Camera, nominal_intrinsics
from phspd.geometry.mesh import unit, vertex_areas, vertex_normals
from phspd.geometry.raster import render_depth

MIN_KEYPOINTS = 4
SHAPE_COMPONENTS = 10
STAGE_ITERATIONS = 30
CLOUD_ITERATIONS = 60

_TORSO = keypoints_of("shoulder", "hip", "neck", "mid_hip")
_HINGES = ((18, 19, 4, 5), (1, 1, 0, 0))
_HINGE_SIGNS = (1.0, -1.0, -1.0, -1.0)
"""Elbows and knees: each one's joint and axis, and the sense in which it cannot bend."""


@dataclass(frozen=True)
class PaperWeights:
    """The paper gives none. These were searched for the least joint error."""

    pose: tuple[float, ...] = (20, 10, 5, 3, 2)
    shape: tuple[float, ...] = (100, 50, 10, 5, 5)
    hinge: float = 3.17
    """Times the stage's pose weight."""
    units_per_metre: float = 500
    """Puts joint errors on the scale of the pixels that SMPLify-X was written for."""
    joint_outlier: float = 500
    cloud: float = 1e6
    """Of the mean distance in metres."""
    cloud_outlier_m: float = 0.2
    cloud_pose: float = 2
    cloud_shape: float = 5


class PaperRecipe:
    def __init__(
        self, body: Body, device: torch.device | str = "cpu", weights: PaperWeights | None = None
    ):
        self._device = torch.device(device)
        self._body = body.to(self._device, torch.float32)
        self._weights = weights or PaperWeights()
        self._landmarks = keypoint_landmarks(self._body)
        self._prior = pose_prior(self._device)
        self._faces = body.faces.cpu().numpy()
        # Vertices crowd on the face and hands, so the mean is taken by area.
        self._areas = vertex_areas(body.mesh.template.cpu().numpy(), self._faces)

    def fit_frame(
        self,
        keypoints: np.ndarray,
        confidence: np.ndarray,
        points: np.ndarray,
        camera_positions: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Betas, (24, 3) pose and translation from (K, 3) keypoints and (N, 3) body points.

        Keypoints are NaN where unknown, and at least `MIN_KEYPOINTS` must be known.
        """
        confidence = np.where(np.isfinite(keypoints).all(-1), confidence, 0)
        if np.count_nonzero(confidence) < MIN_KEYPOINTS:
            raise PhspdError(f"The paper's recipe needs {MIN_KEYPOINTS} keypoints in a frame.")
        targets, trust = self._tensor(np.nan_to_num(keypoints)), self._tensor(confidence)
        parameters = self._align_torso(targets, trust).requires_grad_()
        betas = parameters.new_zeros(min(SHAPE_COMPONENTS, self._body.num_betas)).requires_grad_()
        weights = self._weights

        def joint_loss(pose_weight: float, shape_weight: float) -> tuple[Tensor, PosedSkeleton]:
            pose, transl = unpack(parameters)
            skeleton = self._body.skeleton(betas, pose, transl)
            error = self._landmarks.posed(self._landmarks.shaped(betas), skeleton) - targets
            robust = _geman_mcclure(weights.units_per_metre * error, weights.joint_outlier)
            unusual = parameters - self._prior.usual
            backwards = (2 * pose[_HINGES] * pose.new_tensor(_HINGE_SIGNS)).exp()
            loss = (
                (trust[:, None] ** 2 * robust).sum()
                + pose_weight**2 * unusual @ self._prior.precision @ unusual
                + weights.hinge * pose_weight * backwards.sum()
                + shape_weight**2 * betas.square().sum()
            )
            return loss, skeleton

        def stage_loss(stage: int) -> Tensor:
            return joint_loss(weights.pose[stage], weights.shape[stage])[0]

        for stage in range(len(weights.pose)):
            _minimise(partial(stage_loss, stage), [parameters, betas], STAGE_ITERATIONS)

        with torch.no_grad():
            vertices = self._body(betas, *unpack(parameters)).vertices.cpu().numpy()
        seen = _visible(vertices, self._faces, camera_positions)
        if len(points) and len(seen):
            index = torch.from_numpy(seen).to(self._device)[:, None]
            surface = self._body.mesh.blend(index, betas.new_ones(index.shape))
            shares = self._tensor(self._areas[seen] / self._areas[seen].sum())
            tree, cloud = KDTree(points, balanced_tree=False), self._tensor(points)

            def cloud_loss() -> Tensor:
                loss, skeleton = joint_loss(weights.cloud_pose, weights.cloud_shape)
                posed = surface.posed(surface.shaped(betas), skeleton)
                nearest = cloud[tree.query(posed.detach().cpu().numpy())[1]]
                distance = ((posed - nearest).square().sum(-1) + 0.003**2).sqrt()
                # Vertices with no point near them, as outside the image, must not pull.
                capped = distance / (1 + distance / weights.cloud_outlier_m)
                return loss + weights.cloud * shares @ capped

            _minimise(cloud_loss, [parameters, betas], CLOUD_ITERATIONS)

        pose, transl = unpack(parameters.detach())
        return betas.detach().cpu().numpy(), pose.cpu().numpy(), transl.cpu().numpy()

    def _align_torso(self, targets: Tensor, trust: Tensor) -> Tensor:
        """The mean pose, moved rigidly onto the shoulders and hips."""
        pelvis = self._body.joint_template[0]
        R, shift = roma.rigid_points_registration(
            self._landmarks.template - pelvis, targets, trust * self._tensor(_TORSO + 0.002)
        )
        parameters = self._prior.usual.clone()
        parameters[:3], parameters[ROOT] = shift - pelvis, roma.rotmat_to_rotvec(R)
        return parameters

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self._device)


def _geman_mcclure(error: Tensor, scale: float) -> Tensor:
    squared = error.square()
    return scale**2 * squared / (scale**2 + squared)


def _minimise(loss: Callable[[], Tensor], unknowns: list[Tensor], iterations: int) -> None:
    optimiser = torch.optim.LBFGS(
        unknowns, max_iter=iterations, max_eval=2 * iterations, line_search_fn="strong_wolfe"
    )

    def evaluate() -> Tensor:
        optimiser.zero_grad()
        value = loss()
        value.backward()
        return value

    optimiser.step(evaluate)


def _visible(vertices: np.ndarray, faces: np.ndarray, camera_positions: np.ndarray) -> np.ndarray:
    """The indices of the vertices that face a camera and that the body does not hide from it."""
    normals, size = vertex_normals(vertices, faces), 512
    seen = np.zeros(len(vertices), bool)
    for position in camera_positions:
        T = np.eye(4)
        T[:3, :3] = Rotation.align_vectors([0, 0, 1], vertices.mean(0) - position)[0].as_matrix()
        T[:3, 3] = -T[:3, :3] @ position
        lens = nominal_intrinsics(size, size) * [0.6, 0.6, 1]
        camera = Camera("view", "depth", "view", size, size, lens, T_camera_world=T)
        pixels, depth = camera.project(vertices)
        columns, rows = pixels.round().astype(int).clip(0, size - 1).T
        in_front = depth < render_depth(camera, vertices, faces)[rows, columns] + 0.02
        seen |= in_front & ((normals * unit(position - vertices)).sum(-1) > 0.2)
    return np.flatnonzero(seen)
