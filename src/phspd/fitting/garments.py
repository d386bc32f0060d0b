"""How clothes and hair usually stand off a body: a mean layer and its ways of varying."""

from pathlib import Path

import numpy as np
import torch
from scipy.spatial import cKDTree
from torch import Tensor

from phspd.body.loading import load_body
from phspd.body.model import Body
from phspd.geometry.mesh import vertex_normals

WARDROBE_PATH = Path(__file__).parent / "assets" / "wardrobe.npz"
COMPONENTS = 32


def garments_of(body: Body) -> tuple[Tensor, Tensor]:
    """The (V,) mean and (V, G) unit-variance components, in metres along the normals."""
    with np.load(WARDROBE_PATH) as wardrobe:
        mean, components = wardrobe["mean"], wardrobe["components"][:, :COMPONENTS]
    source = load_body()
    if body.digest != source.digest:
        nearest = cKDTree(_places(source, source)).query(_places(body, source))[1]
        mean, components = mean[nearest], components[nearest]
    return torch.from_numpy(mean).float(), torch.from_numpy(components).float()


def _places(body: Body, skeleton_of: Body) -> np.ndarray:
    """Vertices moved onto another skeleton, with normals to tell the sides of a limb apart."""
    mesh = body.mesh
    moved = mesh.template + mesh.weights @ (skeleton_of.joint_template - body.joint_template)
    return torch.cat([moved, 0.03 * vertex_normals(mesh.template, body.faces)], dim=1).numpy()
