"""HumanSfP's last step: a body takes on the clothes that a normal map shows."""

from typing import TYPE_CHECKING

import numpy as np

from phspd.benchmark.clothed.deformation import show_finely
from phspd.benchmark.clothed.depth import ENERGIES, Energy, refine_depth
from phspd.benchmark.submission import Mesh, Prediction
from phspd.errors import PhspdError
from phspd.geometry.camera import Camera
from phspd.geometry.raster import lens_rays

if TYPE_CHECKING:
    from phspd.body.model import Body


def refine_mesh(
    camera: Camera, mesh: Mesh, normals: np.ndarray, form: str | Energy = "detail"
) -> Mesh:
    """A finer mesh with the detail of (H, W, 3) normals, of which zero or NaN is no data.

    The camera is at the origin. `form` is `detail`, `paper`, or weights of your own.
    """
    energy = form if isinstance(form, Energy) else named_energy(form)
    if normals.shape != (camera.height, camera.width, 3):
        raise PhspdError(
            f"The normals have the shape {normals.shape}, and the camera is {camera.width}x"
            f"{camera.height}. Give (height, width, 3) at the camera's size."
        )
    if (shown := show_finely(camera, mesh)) is None:
        return mesh
    normals = normals[shown.window.slices]
    normals = np.where(np.isfinite(normals).all(axis=2, keepdims=True), normals, 0).astype(float)
    rays = lens_rays(camera)[shown.window.slices]
    return shown.deformed(refine_depth(rays, shown.depth, normals, shown.pixel_m, energy))


def refined_body(
    body: "Body", camera: Camera, prediction: Prediction, form: str | Energy = "detail"
) -> Mesh:
    """The body of a prediction's parameters, refined by its normals."""
    import torch

    assert prediction.normals is not None
    parameters = prediction.betas, prediction.pose, prediction.transl
    posed = body(*(torch.tensor(values).to(body.joint_template) for values in parameters))
    mesh = Mesh(posed.vertices.cpu().numpy(), body.faces.cpu().numpy())
    return refine_mesh(camera, mesh, prediction.normals, form)


def named_energy(name: str) -> Energy:
    if name not in ENERGIES:
        raise PhspdError(f"There is no refinement '{name}'. Choose from: {', '.join(ENERGIES)}.")
    return ENERGIES[name]
