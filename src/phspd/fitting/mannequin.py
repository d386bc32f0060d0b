"""The dressed body as the solver sees it: sites on its surface, and its keypoints."""

from dataclasses import dataclass, replace
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from phspd.body.landmarks import keypoint_landmarks
from phspd.body.model import Body, SkinnedPoints
from phspd.body.surface import sample_surface
from phspd.fitting.cells import CELLS, SiteGrids, cell_centres
from phspd.fitting.garments import Garments, garments_of
from phspd.fitting.parameters import influence
from phspd.geometry.mesh import unit, vertex_normals

SURFACE_SITES = 8192
"""The cells' centres come first. The keypoints follow the surface."""
MAX_BETAS = 32
_SETTLED_PRECISION = 1e12
_LEAST_COSINE = 0.7


@dataclass(frozen=True, eq=False)
class Mannequin:
    """A shape is its betas, then the amounts of its garments' components."""

    body: Body
    garments: Garments
    sites: SkinnedPoints
    vertex_index: Tensor
    mix: Tensor
    """(SURFACE_SITES, 3) where each surface site lies on the mesh."""
    grids: SiteGrids
    correctives: Tensor | None
    """(207, SURFACE_SITES) the pose correctives along the normals; None for a body with none."""
    influence: Tensor
    """(P, SIZE + 1); the last column is 1, and carries a residual through the same products."""
    part: Tensor
    """(P,) the joint that moves each site most."""
    site_changes: Tensor
    site_outward: Tensor
    """(P, S) and (P, 3), as in `Garments`; zero for the keypoints."""
    cloth_trust: Tensor
    """(P,) weight of a point that lies outside the site."""
    num_betas: int
    usual_shape: Tensor
    shape_precision: Tensor

    def dress(self, shape: Tensor, folds: Tensor | float = 0.0) -> "Figure":
        """Give it a shape, and (V,) metres of cloth beyond what its garments explain."""
        return self._figure(shape, self.garments.offsets(shape, folds))

    def average(self) -> "Figure":
        return self.dress(self.usual_shape)

    def naked(self, betas: Tensor) -> "Figure":
        shape = pad(betas, (0, len(self.usual_shape) - len(betas)))
        return self._figure(shape, torch.zeros_like(self.garments.usual))

    def of_known_person(self, betas: Tensor) -> "Mannequin":
        """One whose betas are settled, so that only the clothes remain to be fitted."""
        usual, precision = self.usual_shape.clone(), self.shape_precision.clone()
        usual[: self.num_betas] = 0
        usual[: min(len(betas), self.num_betas)] = betas[: self.num_betas]
        precision[: self.num_betas] = _SETTLED_PRECISION
        return replace(self, usual_shape=usual, shape_precision=precision)

    def _figure(self, shape: Tensor, offsets: Tensor) -> "Figure":
        betas = shape[: self.num_betas]
        vertices = self.body.mesh.shaped(betas) + offsets
        both = torch.cat([vertices, vertex_normals(vertices, self.body.faces)], dim=1)
        surface, normals = _mixed(both, self.vertex_index, self.mix).chunk(2, dim=1)
        keypoints = (
            self.sites.shapedirs[SURFACE_SITES:] @ betas + self.sites.template[SURFACE_SITES:]
        )
        return Figure(
            self,
            shape,
            offsets,
            surface=torch.cat([surface, unit(normals), self.sites.weights[:SURFACE_SITES]], dim=1),
            rest_keypoints=keypoints,
            rest_joints=self.body.rest_joints(betas),
        )


@dataclass(frozen=True, eq=False)
class Figure:
    """One person in their clothes."""

    mannequin: Mannequin
    shape: Tensor
    offsets: Tensor
    """(V, 3) from the skin to the cloth, at rest."""
    surface: Tensor
    """(SURFACE_SITES, 30): each site's position and normal at rest, and its skin weights."""
    rest_keypoints: Tensor
    rest_joints: Tensor

    @property
    def betas(self) -> Tensor:
        return self.shape[: self.mannequin.num_betas]

    def clothing(self) -> Tensor:
        """(V,) metres along the skin's normals at which they meet the cloth, as labels store it."""
        body = self.mannequin.body
        skin = body.mesh.shaped(self.betas)
        of_skin, of_cloth = (vertex_normals(v, body.faces) for v in (skin, skin + self.offsets))
        cosine = (of_skin * of_cloth).sum(1).clamp(min=_LEAST_COSINE)
        return ((self.offsets * of_cloth).sum(1) / cosine).clamp(min=0)


@lru_cache(maxsize=4)
def mannequin_of(body: Body, device: torch.device) -> Mannequin:
    samples = sample_surface(body, SURFACE_SITES - CELLS)
    centres = cell_centres(samples.points.template, samples.normals)
    chosen = torch.cat([centres, torch.arange(len(samples.mix))])
    vertex_index, mix = samples.vertex_index[chosen], samples.mix[chosen]
    surface, keypoints = body.mesh.blend(vertex_index, mix), keypoint_landmarks(body)
    num_betas = min(body.num_betas, MAX_BETAS)
    sites = SkinnedPoints(
        torch.cat([surface.template, keypoints.template]),
        torch.cat([surface.shapedirs, keypoints.shapedirs])[..., :num_betas],
        None,
        torch.cat([surface.weights, keypoints.weights]),
    ).to(device)
    correctives = None
    if surface.posedirs is not None:
        correctives = torch.einsum("pcb,pc->bp", surface.posedirs, samples.normals[chosen])

    garments = garments_of(body, num_betas, device)
    vertex_index, mix = vertex_index.to(device), mix.to(device)
    usual, outward, changes = (_mixed(v, vertex_index, mix) for v in vars(garments).values())
    bare = (0, 0, 0, len(keypoints.template))
    return Mannequin(
        body.to(device),
        garments,
        sites,
        vertex_index,
        mix,
        SiteGrids.of(
            sites.template[:SURFACE_SITES] + usual, outward, sites.weights[:SURFACE_SITES]
        ),
        correctives=None if correctives is None else correctives.to(device),
        influence=pad(influence(sites.weights), (0, 1), value=1.0),
        part=sites.weights.argmax(1),
        site_changes=pad(changes, bare),
        site_outward=pad(outward, bare),
        cloth_trust=torch.ones_like(sites.weights[:, 0]),
        num_betas=num_betas,
        usual_shape=torch.zeros_like(changes[0]),
        shape_precision=torch.ones_like(changes[0]),
    )


def _mixed(per_vertex: Tensor, vertex_index: Tensor, mix: Tensor) -> Tensor:
    return embedding_bag(vertex_index, per_vertex, per_sample_weights=mix, mode="sum")
