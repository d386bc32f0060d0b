"""How clothes and hair usually stand off a body: a mean layer and its ways of varying."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from scipy.spatial import cKDTree
from torch import Tensor

from phspd.body.loading import load_body
from phspd.body.model import Body
from phspd.geometry.mesh import vertex_normals

WARDROBE_PATH = Path(__file__).parent / "assets" / "wardrobe.npz"


@dataclass(frozen=True, eq=False)
class Garments:
    usual: Tensor
    """(V, 3) from the skin to the mean cloth, which spans hollows and so is not along normals."""
    outward: Tensor
    """(V, 3) the normals of that cloth."""
    changes: Tensor
    """(V, S) metres outward for each of the betas, then for each unit-variance way of varying."""

    def offsets(self, shape: Tensor, folds: Tensor | float) -> Tensor:
        return self.usual + (self.changes @ shape + folds)[:, None] * self.outward


def garments_of(body: Body, num_betas: int, device: torch.device) -> Garments:
    with np.load(WARDROBE_PATH) as wardrobe:
        usual, by_beta, components = (
            torch.from_numpy(wardrobe[name]).float() for name in ("mean", "by_beta", "components")
        )
    source = load_body()
    outward = vertex_normals(source.mesh.template + usual, source.faces)
    rows: np.ndarray | slice = slice(None)
    if body.digest != source.digest:
        rows = cKDTree(_places(source, source)).query(_places(body, source))[1]
        by_beta.zero_()
    changes = torch.cat([by_beta[:, :num_betas], components], dim=1)
    return Garments(*(values[rows].to(device) for values in (usual, outward, changes)))


def _places(body: Body, skeleton_of: Body) -> np.ndarray:
    """Vertices moved onto another skeleton, with normals to tell the sides of a limb apart."""
    mesh = body.mesh
    moved = mesh.template + mesh.weights @ (skeleton_of.joint_template - body.joint_template)
    return torch.cat([moved, 0.03 * vertex_normals(mesh.template, body.faces)], dim=1).numpy()
