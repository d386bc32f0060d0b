"""The dressed body as the solver sees it: sites on its surface, and its keypoints."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import torch
from scipy.spatial import cKDTree
from torch import Tensor
from torch.nn.functional import pad

from phspd.body.landmarks import keypoint_landmarks
from phspd.body.model import Body, SkinnedPoints, skinning_basis
from phspd.body.surface import sample_surface
from phspd.fitting.garments import garments_of
from phspd.fitting.parameters import influence
from phspd.geometry.mesh import unit, vertex_normals

CELLS = 256
SITES_PER_CELL = 16
ROUGH_SITES_PER_CELL = 4
SURFACE_SITES = CELLS * SITES_PER_CELL
"""Sites come cell by cell, each cell's centre first. The keypoints follow them."""
MAX_BETAS = 24
_SETTLED_PRECISION = 1e12


@dataclass(frozen=True, eq=False)
class Mannequin:
    body: Body
    sites: SkinnedPoints
    vertex_index: Tensor
    mix: Tensor
    """(SURFACE_SITES, 3) where each surface site lies on the mesh."""
    influence: Tensor
    """(P, SIZE + 1); the last column is 1, and carries a residual through the same products."""
    part: Tensor
    """(P,) the joint that moves each site most."""
    usual_clothing: Tensor
    garments: Tensor
    """(V,) and (V, G): a shape is the betas, then the amounts of these G components."""
    site_garments: Tensor
    site_normals: Tensor
    """(P, G) and (P, 3); zero for the keypoints."""
    cloth_trust: Tensor
    """(P,) weight of a point that lies outside the site."""
    num_betas: int
    usual_shape: Tensor
    shape_precision: Tensor

    def dress(self, shape: Tensor, folds: Tensor | None = None) -> "Figure":
        """Give it a shape, and (V,) metres of cloth beyond what its garments explain."""
        betas = shape[: self.num_betas]
        folds = torch.zeros_like(self.body.mesh.template[:, 0]) if folds is None else folds
        clothing = self.usual_clothing + self.garments @ shape[self.num_betas :] + folds
        vertices = self.body.rest_vertices(betas, clothing)
        keypoints = self.sites.shaped(betas)[SURFACE_SITES:]
        surface, weights = self.at_sites(vertices), self.sites.weights[:SURFACE_SITES]
        normals = unit(self.at_sites(vertex_normals(vertices, self.body.faces)))
        return Figure(
            self,
            shape,
            clothing,
            rest_sites=torch.cat([surface, keypoints]),
            site_basis=skinning_basis(surface, weights),
            normal_basis=(weights.T[:, None] * normals.T).flatten(0, 1).contiguous(),
            rest_joints=self.body.rest_joints(betas),
        )

    def average(self) -> "Figure":
        return self.dress(self.usual_shape)

    def at_sites(self, per_vertex: Tensor) -> Tensor:
        return (per_vertex[self.vertex_index] * self.mix[..., None]).sum(1)

    def of_known_person(self, betas: Tensor) -> "Mannequin":
        """One whose betas are settled, so that only the clothes remain to be fitted."""
        usual, precision = self.usual_shape.clone(), self.shape_precision.clone()
        usual[: self.num_betas] = 0
        usual[: min(len(betas), self.num_betas)] = betas[: self.num_betas]
        precision[: self.num_betas] = _SETTLED_PRECISION
        return replace(self, usual_shape=usual, shape_precision=precision)


@dataclass(frozen=True, eq=False)
class Figure:
    """One person in their clothes."""

    mannequin: Mannequin
    shape: Tensor
    clothing: Tensor
    """(V,) metres along the rest normals."""
    rest_sites: Tensor
    site_basis: Tensor
    normal_basis: Tensor
    rest_joints: Tensor

    @cached_property
    def rough_bases(self) -> list[Tensor]:
        """Both bases for only the first few sites of each cell."""
        return [
            basis.unflatten(1, (CELLS, -1))[..., :ROUGH_SITES_PER_CELL].flatten(1)
            for basis in (self.site_basis, self.normal_basis)
        ]

    @property
    def betas(self) -> Tensor:
        return self.shape[: self.mannequin.num_betas]

    @property
    def rest_keypoints(self) -> Tensor:
        return self.rest_sites[SURFACE_SITES:]


@lru_cache(maxsize=4)
def mannequin_of(body: Body, device: torch.device) -> Mannequin:
    samples = sample_surface(body, 4 * SURFACE_SITES)
    chosen = _cell_members(samples.points.template.numpy(), samples.normals.numpy())
    vertex_index, mix = samples.vertex_index[chosen], samples.mix[chosen]
    usual_clothing, garments = garments_of(body)
    num_betas = min(body.num_betas, MAX_BETAS)
    surface, keypoints = body.mesh.blend(vertex_index, mix), keypoint_landmarks(body)
    posedirs = [part.posedirs for part in (surface, keypoints) if part.posedirs is not None]
    sites = SkinnedPoints(
        torch.cat([surface.template, keypoints.template]),
        torch.cat([surface.shapedirs, keypoints.shapedirs])[..., :num_betas],
        torch.cat(posedirs) if posedirs else None,
        torch.cat([surface.weights, keypoints.weights]),
    ).to(device)
    bare = (0, 0, 0, len(keypoints.template))
    return Mannequin(
        body.to(device),
        sites,
        vertex_index.to(device),
        mix.to(device),
        influence=pad(influence(sites.weights), (0, 1), value=1.0),
        part=sites.weights.argmax(1),
        usual_clothing=usual_clothing.to(device),
        garments=garments.to(device),
        site_garments=pad((garments[vertex_index] * mix[..., None]).sum(1), bare).to(device),
        site_normals=pad(samples.normals[chosen], bare).to(device),
        cloth_trust=torch.ones_like(sites.weights[:, 0]),
        num_betas=num_betas,
        usual_shape=torch.zeros(num_betas + garments.shape[1], device=device),
        shape_precision=torch.ones(num_betas + garments.shape[1], device=device),
    )


def _cell_members(points: np.ndarray, normals: np.ndarray) -> Tensor:
    """Indices of sites in compact patches, so that a search can find the patch first."""
    # Normals keep the two sides of a hand apart.
    features = np.concatenate([points, 0.02 * normals], axis=1)
    centres = features[:CELLS].copy()
    for _ in range(4):
        cell = cKDTree(centres).query(features[:SURFACE_SITES])[1]
        sums = np.stack([np.bincount(cell, axis[:SURFACE_SITES], CELLS) for axis in features.T], 1)
        centres = sums / np.bincount(cell, minlength=CELLS).clip(1)[:, None]
    middles = cKDTree(features).query(centres)[1]
    cell = cKDTree(features[middles]).query(features)[1]
    members = [np.r_[middle, np.flatnonzero(cell == c)] for c, middle in enumerate(middles)]
    return torch.from_numpy(np.concatenate([np.resize(m, SITES_PER_CELL) for m in members]))
