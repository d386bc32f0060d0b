"""A simulated person: SMPL parameters, and all that a real person has beyond them."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import roma
import torch

from phspd.body.landmarks import keypoint_landmarks
from phspd.body.loading import load_body
from phspd.body.model import SkinnedPoints, pose_skeleton, skin
from phspd.errors import PhspdError
from phspd.geometry.mesh import unit, vertex_normals
from phspd.simulation.appearance.cloth import Cloth, random_cloth
from phspd.simulation.appearance.colours import paint
from phspd.simulation.appearance.drape import drape
from phspd.simulation.appearance.figure import Figure, random_figure
from phspd.simulation.appearance.outfit import Outfit, random_outfit
from phspd.simulation.appearance.refinement import MAX_DETAIL, Refinement, refinement
from phspd.simulation.appearance.skirt import hang_skirt

MAX_CLOTHES_M = 0.06


@dataclass(frozen=True)
class PosedPerson:
    naked: np.ndarray
    """(T, V, 3) on `Person.faces`."""
    clothed: np.ndarray
    """(T, Vc, 3) on `Person.clothed_faces`. Vertex i < V lies over naked vertex i."""
    joints: np.ndarray
    """(T, 24, 3), exactly the open body's for the same parameters."""
    keypoints: np.ndarray
    """(T, 28, 3) in the order of `KEYPOINT_NAMES`."""


@dataclass(frozen=True, eq=False)
class _Layer:
    """A coarse surface at rest, and what moves it."""

    vertices: np.ndarray
    normals: np.ndarray
    weights: np.ndarray
    bulges: np.ndarray

    def posed(self, transforms: torch.Tensor, bends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Vertices and normals, for one frame's (24, 3, 4) bone transforms."""
        tips = torch.from_numpy(np.stack([self.vertices, self.vertices + self.normals]))
        vertices, ends = skin(tips, torch.from_numpy(self.weights), transforms).numpy()
        normals = unit(ends - vertices)
        return vertices + (self.bulges @ bends)[:, None] * normals, normals


@dataclass(frozen=True, eq=False)
class Person:
    betas: np.ndarray
    """All 32 of the open body's."""
    rest_joints: np.ndarray
    faces: np.ndarray
    albedo: np.ndarray
    """(Vc, 3) RGB from 0 to 1."""
    material: np.ndarray
    """(Vc,) 0 skin, 1 cloth, 2 hair, 3 shoe."""
    outfit: Outfit
    """Its `sole_m` is how far the shoes reach below the naked feet."""
    _naked: _Layer
    _dressed: _Layer
    _fine: Refinement
    _rounding: np.ndarray
    _cloth: Cloth

    @property
    def clothed_faces(self) -> np.ndarray:
        return self._fine.faces

    def pose(self, pose: np.ndarray, transl: np.ndarray, times: np.ndarray) -> PosedPerson:
        """Pose by (T, 24, 3) rotation vectors and (T, 3) metres at (T,) seconds; world y is up."""
        turns = roma.rotvec_to_rotmat(torch.tensor(pose, dtype=torch.float32))
        rest_joints = torch.from_numpy(self.rest_joints).expand(len(pose), 24, 3)
        skeleton = pose_skeleton(rest_joints, turns, torch.tensor(transl, dtype=torch.float32))
        # 1 - cos(angle / 2), scaled to be 1 at a right angle.
        bends = (1 - np.abs(np.cos(np.linalg.norm(pose, axis=-1) / 2))) / (1 - 0.5**0.5)
        bends = bends.clip(0, 1.5).astype(np.float32)

        naked = np.empty((len(pose), *self._naked.vertices.shape), np.float32)
        clothed = np.empty((len(pose), *self.albedo.shape), np.float32)
        for frame, transforms in enumerate(skeleton.bone_transforms()):
            naked[frame], _ = self._naked.posed(transforms, bends[frame])
            clothed[frame] = self._clothed(transforms, bends[frame], times[frame])
        landmarks = _landmarks()
        keypoints = landmarks.posed(landmarks.shaped(torch.from_numpy(self.betas)), skeleton)
        return PosedPerson(naked, clothed, skeleton.joints.numpy(), keypoints.numpy())

    def _clothed(self, transforms: torch.Tensor, bends: np.ndarray, time: float) -> np.ndarray:
        creased = (self._dressed.bulges @ bends / 0.008).clip(0, 1)
        coarse = (*self._dressed.posed(transforms, bends), creased)
        vertices, normals, creased = (self._fine.from_coarse @ values for values in coarse)
        heights = self._rounding + self._cloth.heights(time, bends, normals[:, 1], creased)
        return vertices + heights[:, None] * normals


def make_person(
    seed: int, clothes_m: float | None = None, detail: int = 1, outfit_seed: int | None = None
) -> Person:
    """A random adult, dressed. The same seed gives the same person at every `detail`.

    `clothes_m` fixes the mean gap from skin to cloth, which is otherwise 3 to 25 mm. `detail` 0,
    1 and 2 give the clothed mesh edges of about 20, 11 and 6 mm. An `outfit_seed` gives the same
    body other clothes, hair and colours.
    """
    if clothes_m is not None and not 0 <= clothes_m <= MAX_CLOTHES_M:
        raise PhspdError(
            f"Clothes {clothes_m} m thick cannot be made. Give 0 to {MAX_CLOTHES_M} m."
        )
    if detail not in range(MAX_DETAIL + 1):
        raise PhspdError(f"There is no level of detail {detail}. Give 0 to {MAX_DETAIL}.")
    rng = np.random.default_rng(seed)
    figure = random_figure(rng)
    if outfit_seed is not None:
        rng = np.random.default_rng([seed, outfit_seed])
    outfit = random_outfit(rng, clothes_m)
    fine = refinement(detail, outfit.skirt_y is not None)
    dressed, slack = _dress(figure, outfit, rng, refinement(0, outfit.skirt_y is not None).faces)
    on_skirt = fine.from_coarse @ (np.arange(len(slack)) >= len(figure.vertices)) > 0
    albedo, material = paint(rng, outfit, fine.template, on_skirt)
    return Person(
        figure.betas,
        figure.joints,
        figure.faces,
        albedo,
        material,
        outfit,
        _naked=_Layer(figure.vertices, figure.normals, figure.weights, figure.bulges),
        _dressed=dressed,
        _fine=fine,
        _rounding=fine.rounding(dressed.vertices, dressed.normals),
        _cloth=random_cloth(rng, fine.template, fine.from_coarse @ slack),
    )


def _dress(
    figure: Figure, outfit: Outfit, rng: np.random.Generator, faces: np.ndarray
) -> tuple[_Layer, np.ndarray]:
    vertices, slack = drape(figure, outfit, rng)
    weights, bulges = figure.weights, figure.bulges
    if outfit.skirt_y is not None:
        skirt = hang_skirt(figure, vertices, outfit.skirt_y, rng)
        vertices, slack = np.r_[vertices, skirt.vertices], np.r_[slack, skirt.slack]
        weights, bulges = np.r_[weights, skirt.weights], np.r_[bulges, 0 * skirt.weights]
    return _Layer(vertices, vertex_normals(vertices, faces), weights, bulges), slack


@cache
def _landmarks() -> SkinnedPoints:
    return keypoint_landmarks(load_body())
