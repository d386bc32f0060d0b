"""HMD (Zhu et al., 2019): HMR's mesh, deformed by joints, then anchors, then vertices."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from phspd.baselines.clothed_method import ClothedMethod, clothed_stage, sample_at, to_cube
from phspd.baselines.hmr import Hmr
from phspd.benchmark.clothed.deformation import show_finely
from phspd.benchmark.clothed.laplacian import laplacian_edit
from phspd.benchmark.learned.method import Stage
from phspd.benchmark.method import Mesh, Observation, Prediction
from phspd.body.model import Body
from phspd.body.surface import sample_surface
from phspd.geometry.camera import Camera
from phspd.geometry.mesh import unit, vertex_normals
from phspd.geometry.raster import render_depth
from phspd.learning.blocks import UNet, conv_block, mlp, scaled
from phspd.learning.body_heads import BodyLayer
from phspd.learning.network import Batch, Frozen, Network, full_precision
from phspd.learning.normal_losses import mean_where_known, unit_planes
from phspd.learning.pinhole import project
from phspd.learning.schedule import Schedule

HANDLE_JOINTS = [15, 3, 16, 17, 18, 19, 4, 5, 7, 8]
"""Head, waist, shoulders, elbows, knees and ankles."""
ANCHORS = 200
_VERTICES_PER_JOINT = 12
_JOINT_WEIGHT, _ANCHOR_WEIGHT, _REST_WEIGHT = 10.0, 1.0, 1e-5
_JOINT_UNIT_M, _ANCHOR_UNIT_M, _DETAIL_UNIT_M = 0.05, 0.02, 0.005
_ANCHOR_REACH_M = 0.1
_OUTLINE_COSINE = 0.5
_SCHEDULE = Schedule(1e-3, batch_size=8, epochs=10, decay=0.8)


def _edit_matrix(body: Body, handles: np.ndarray, weight: float) -> Tensor:
    """(V, H): the Laplacian edit is linear in the moves of the (H, vertices each) handles."""
    wanted = np.zeros((len(body.mesh.template), len(handles)))
    wanted[handles, np.arange(len(handles))[:, None]] = 1
    counts = wanted.sum(axis=1)
    weights = np.where(counts, weight, _REST_WEIGHT)
    shares = wanted / counts.clip(1)[:, None]
    return torch.tensor(laplacian_edit(body.faces.numpy(), shares, weights), dtype=torch.float32)


def _silhouettes(vertices: Tensor, faces: Tensor, batch: Batch) -> Tensor:
    size, triangles = batch["image"].shape[-1], faces.cpu().numpy()
    depths = [
        render_depth(Camera("crop", "color", "crop", size, size, K), mesh, triangles)
        for K, mesh in zip(batch["K"].cpu().numpy(), vertices.cpu().numpy(), strict=True)
    ]
    return vertices.new_tensor(np.array(depths)[:, None] > 0)


def _places(points: Tensor, batch: Batch) -> Tensor:
    """Only where they are in the image matters."""
    return to_cube(points, batch, points[:, 0, 2])


class _PatchRegressor(nn.Module):
    """A small VGG on the silhouette round a handle, and on how colours differ from the handle's."""

    def __init__(self, side: int, outputs: int, width: float):
        super().__init__()
        self.side = side
        widths = [scaled(min(64 << level, 512), width) for level in range(side.bit_length() - 2)]
        levels = (
            nn.Sequential(conv_block(a, b), conv_block(b, b), nn.MaxPool2d(2))
            for a, b in pairwise([4, *widths])
        )
        head = mlp(4 * widths[-1], scaled(512, width), outputs)
        self.layers = nn.Sequential(*levels, nn.Flatten(), head)

    def patches(self, points: Tensor, silhouettes: Tensor, batch: Batch) -> Tensor:
        """(N, P, 4, side, side)"""
        image, side = batch["image"], self.side
        steps = (2 * torch.arange(side, device=image.device) + 1 - side) / image.shape[-1]
        centres = _places(points, batch)[..., :2]
        places = centres[:, :, None] + torch.cartesian_prod(steps, steps).flip(1)
        values = sample_at(torch.cat([silhouettes, image], dim=1), places.flatten(1, 2))
        values = values.unflatten(1, (-1, side**2))
        contrast = (values[..., 1:] - sample_at(image, centres)[:, :, None]).abs()
        return torch.cat([values[..., :1], contrast], dim=-1).mT.unflatten(-1, (side, side))

    def forward(self, patches: Tensor) -> Tensor:
        return self.layers(patches).float()


def _patch_side(share: int, size: int) -> int:
    """About that share of the crop, as a power of two."""
    return max(1 << (size // share).bit_length() - 1, 8)


class _Joints(Network):
    edit: Tensor

    def __init__(self, regressor: Network, body: Body, width: float, size: int):
        super().__init__()
        self.regressor, self.body = Frozen(regressor), BodyLayer(body)
        self.net = _PatchRegressor(_patch_side(4, size), 2, width)
        distances = torch.cdist(body.joint_template[HANDLE_JOINTS], body.mesh.template)
        handles = distances.topk(_VERTICES_PER_JOINT, largest=False).indices.numpy()
        self.register_buffer("edit", _edit_matrix(body, handles, _JOINT_WEIGHT), persistent=False)

    def forward(self, batch: Batch) -> Batch:
        found = self.regressor(batch)
        vertices, handles = self.body.vertices(found), found["joints"][:, HANDLE_JOINTS]
        silhouettes = _silhouettes(vertices, self.body.on(vertices.device).faces, batch)
        moves = self.net(self.net.patches(handles, silhouettes, batch).flatten(0, 1))
        moves = F.pad(_JOINT_UNIT_M * moves.unflatten(0, (len(handles), -1)), (0, 1))
        return {"handles": handles + moves, "vertices": vertices + self.edit @ moves}

    def losses(self, outputs: Batch, batch: Batch) -> Batch:
        handles, K = outputs["handles"], batch["K"]
        pixels = project(handles, K) - project(batch["joints"][:, HANDLE_JOINTS], K)
        metres = pixels * handles[..., 2:] / K[:, :1, :1]
        return {"joints": (metres / _JOINT_UNIT_M).square().mean()}


class _Anchors(Network):
    edit: Tensor
    anchors: Tensor

    def __init__(self, joints: _Joints, body: Body, width: float, size: int):
        super().__init__()
        self.joints, self.body = Frozen(joints), BodyLayer(body)
        self.net = _PatchRegressor(_patch_side(8, size), 1, width)
        anchors = sample_surface(body, ANCHORS).vertex_index[:, :1]
        edit = _edit_matrix(body, anchors.numpy(), _ANCHOR_WEIGHT)
        self.register_buffer("anchors", anchors[:, 0], persistent=False)
        self.register_buffer("edit", edit, persistent=False)

    def forward(self, batch: Batch) -> Batch:
        """Only anchors that lie side-on can be judged from an outline. The others stay."""
        vertices = self.joints(batch)["vertices"]
        faces = self.body.on(vertices.device).faces
        points, normals = (v[:, self.anchors] for v in (vertices, vertex_normals(vertices, faces)))
        silhouettes = _silhouettes(vertices, faces, batch)
        is_active = (normals * unit(points)).sum(-1).abs() < _OUTLINE_COSINE
        moves = self.net(self.net.patches(points, silhouettes, batch)[is_active])
        moves = torch.zeros_like(points[..., 0]).masked_scatter(is_active, _ANCHOR_UNIT_M * moves)
        return {
            "vertices": vertices + self.edit @ (moves[..., None] * normals),
            "moves": moves,
            "points": points,
            "normals": normals,
            "silhouettes": silhouettes,
            "is_active": is_active,
        }

    def losses(self, outputs: Batch, batch: Batch) -> Batch:
        """The right move is how much more of an anchor's normal the true surface covers."""
        points, normals = outputs["points"], outputs["normals"]
        steps = torch.linspace(-_ANCHOR_REACH_M, _ANCHOR_REACH_M, 21, device=points.device)
        line = points[:, :, None] + steps[:, None] * normals[:, :, None]
        more = sample_at(
            batch["covered"] - outputs["silhouettes"], _places(line.flatten(1, 2), batch)
        )
        wanted = more.view(line.shape[:3]).sum(-1) * (steps[1] - steps[0])
        errors = (outputs["moves"] - wanted)[outputs["is_active"]] / _ANCHOR_UNIT_M
        return {"anchors": errors.square().mean()}


class _Shading(Network):
    """The depth detail that shading shows, inside a `mask`."""

    def __init__(self, width: float):
        super().__init__()
        self.net = UNet(4, 1, [scaled(16 << level, width) for level in range(5)])

    def forward(self, batch: Batch) -> Batch:
        planes = torch.cat([2 * batch["image"] - 1, batch["mask"]], dim=1)
        return {"detail": _DETAIL_UNIT_M * self.net(planes)}

    def losses(self, outputs: Batch, batch: Batch) -> Batch:
        error = outputs["detail"] - batch["detail"]
        shading = _shading_error(batch["depth"] + error, batch)
        return {
            "depth": mean_where_known(error.abs() / _DETAIL_UNIT_M, batch["covered"]),
            "shading": mean_where_known(shading, batch["covered"]),
        }


@full_precision
def _shading_error(depth: Tensor, batch: Batch) -> Tensor:
    """How far the image is from this surface, lit as best explains it and with a smooth albedo."""
    covered, grey = batch["covered"], batch["image"].mean(1, keepdim=True)
    pixel_m = (batch["joints"][:, 0, 2] / batch["K"][:, 0, 0]).view(-1, 1, 1, 1)

    def harmonics(depth: Tensor) -> Tensor:
        down, across = torch.gradient(depth / pixel_m, dim=(2, 3))
        x, y, z = unit_planes(torch.cat([across, down, -torch.ones_like(down)], 1)).split(1, 1)
        terms = [torch.ones_like(x), x, y, z, x * y, x * z, y * z, x * x - y * y, 3 * z * z - 1]
        return torch.cat(terms, dim=1) * covered

    true = harmonics(batch["depth"])
    rows = true.flatten(2)
    damped = rows @ rows.mT + torch.eye(9, device=rows.device)
    light = torch.linalg.solve(damped, rows @ grey.flatten(2).mT)[..., None]
    lit = (true * light).sum(1, keepdim=True)
    seen, expected = (F.avg_pool2d(each, 7, 1, 3) for each in (grey * covered, lit))
    albedo = seen / expected.clamp(min=0.01)
    return (albedo * (harmonics(depth) * light).sum(1, keepdim=True) - grey).abs()


class Hmd(ClothedMethod):
    defaults: ClassVar[Mapping[str, Any]] = Hmr.defaults

    def truth_of(self, stage: str) -> dict[str, Any]:
        maps = {"anchors": ("covered",), "shading": ("covered", "depth", "detail")}
        return {"maps": maps.get(stage, ())}

    def stages(self) -> list[Stage]:
        (first,) = Hmr(self.run).stages()
        joints = _Joints(first.network, self.run.body, self.width, self.size)
        anchors = _Anchors(joints, self.run.body, self.width, self.size)
        return [
            replace(first, name="body", share=3),
            clothed_stage("joints", joints, _SCHEDULE),
            clothed_stage("anchors", anchors, _SCHEDULE),
            clothed_stage("shading", _Shading(self.width), _SCHEDULE),
        ]

    def infer(self, batch: Batch) -> Batch:
        vertices = self.networks["anchors"](batch)["vertices"]
        mask = _silhouettes(vertices, self.run.body.faces, batch)
        return {"vertices": vertices} | self.networks["shading"](batch | {"mask": mask})

    def prediction(self, outputs: Batch, observation: Observation, crop: Camera) -> Prediction:
        mesh = Mesh(outputs["vertices"].numpy(), self.run.body.faces.numpy())
        if (shown := show_finely(crop, mesh)) is not None:
            mesh = shown.deformed(shown.depth + outputs["detail"][0].numpy()[shown.window.slices])
        return Prediction(mesh=mesh)
