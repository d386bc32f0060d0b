"""Tape measurements of any SMPL-layout body, in its rest pose."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from scipy.spatial import ConvexHull

from phspd.body.model import Body
from phspd.body.skeleton import JOINT_NAMES
from phspd.geometry.mesh import mesh_edges, unit

MEASUREMENTS = ("chest", "waist", "hips", "biceps", "forearm", "thigh", "height")

# Where the tapes lie on the mean shape. The trunk's are shares of stature: the nipples, the navel
# and the fullest part of the buttocks. A limb's is a share of the way along its bone.
_TRUNK_LEVELS = {"chest": 0.72, "waist": 0.61, "hips": 0.515}
_ARM_BONES = {"biceps": ("shoulder", "elbow", 0.55), "forearm": ("elbow", "wrist", 0.25)}
_CROTCH_TO_THIGH = 0.15
_BAND_M = 0.06


def measure_body(body: Body, betas: np.ndarray | torch.Tensor) -> dict[str, float]:
    """The `MEASUREMENTS` of one shape, in metres. A limb's girth is the mean of both sides."""
    shape = torch.as_tensor(betas).to(body.mesh.template)
    return measure_vertices(body, body.mesh.shaped(shape).detach().cpu().numpy())


def measure_vertices(body: Body, rest_vertices: np.ndarray) -> dict[str, float]:
    """The same, for (V, 3) vertices of `body`'s mesh in the rest pose, such as a dressed one."""
    vertices = np.asarray(rest_vertices, np.float64)
    if vertices.shape != body.mesh.template.shape:
        raise ValueError(f"Vertices of shape {vertices.shape} are not one mesh of this body.")
    girths = {
        name: float(np.mean([tape.length(vertices) for tape in tapes]))
        for name, tapes in _tapes(body).items()
    }
    return girths | {"height": float(np.ptp(vertices[:, 1]))}


@dataclass(frozen=True, eq=False)
class _Tape:
    """A plane that stays with the skin around it as the shape changes."""

    axes: np.ndarray
    """Rows: the plane's normal, then two directions in it."""
    edges: np.ndarray
    """The edges of this part of the body that the plane may cut."""
    anchors: np.ndarray
    mix: np.ndarray
    """Weights that average the `anchors` vertices to a point on the plane."""

    @classmethod
    def through(
        cls, point: np.ndarray, normal: np.ndarray, template: np.ndarray, edges: np.ndarray
    ) -> "_Tape":
        """The tape around the part of the mesh made of `edges`."""
        axes = np.r_[unit(normal)[None], np.linalg.svd(normal[None])[2][1:]]
        ends = (template[edges] - point) @ axes.T
        cut, shares, crossings = _cut(ends)
        # Each crossing counts for its angle of the loop, however densely the mesh lies there.
        angles = np.arctan2(*(crossings - (crossings.min(0) + crossings.max(0)) / 2).T)
        order = np.argsort(angles)
        gaps = np.diff(angles[order], append=angles.min() + 2 * np.pi)
        mix = shares[order] * (gaps + np.roll(gaps, 1))[:, None] / (4 * np.pi)
        near = (ends[..., 0].min(1) < _BAND_M) & (ends[..., 0].max(1) > -_BAND_M)
        return cls(axes, edges[near], edges[cut][order].ravel(), mix.ravel())

    def length(self, vertices: np.ndarray) -> float:
        *_, crossings = _cut(
            (vertices[self.edges] - self.mix @ vertices[self.anchors]) @ self.axes.T
        )
        # A tape spans hollows, and the `area` of a plane hull is its perimeter.
        return ConvexHull(crossings).area


def _cut(ends: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which (E, 2, 3) edges cross the plane x = 0, each end's share there, and the (y, z)."""
    cut = (ends[:, 0, 0] > 0) != (ends[:, 1, 0] > 0)
    distances = np.abs(ends[cut, ::-1, 0])
    shares = distances / distances.sum(1, keepdims=True)
    return cut, shares, np.einsum("ek,ekc->ec", shares, ends[cut, :, 1:])


@lru_cache(maxsize=4)
def _tapes(body: Body) -> dict[str, list[_Tape]]:
    template = body.mesh.template.cpu().numpy().astype(np.float64)
    joints = dict(zip(JOINT_NAMES, body.joint_template.cpu().numpy(), strict=True))
    edges, _ = mesh_edges(body.faces.cpu().numpy())
    x, y, _ = (template - joints["pelvis"]).T
    up, floor, stature = np.array([0.0, 1, 0]), template[:, 1].min(), np.ptp(y)

    def tape(point: np.ndarray, normal: np.ndarray, part: np.ndarray) -> _Tape:
        return _Tape.through(point, normal, template, edges[part[edges].any(1)])

    trunk = np.abs(x) < (joints["left_shoulder"][0] + joints["left_elbow"][0]) / 2
    tapes = {
        name: [tape(up * (floor + share * stature), up, trunk)]
        for name, share in _TRUNK_LEVELS.items()
    }
    on_midline = edges[x[edges].prod(1) <= 1e-8]
    crotch = template[on_midline, 1].min()
    for side, sign in (("left", 1), ("right", -1)):
        for name, (start, end, share) in _ARM_BONES.items():
            origin = joints[f"{side}_{start}"]
            bone = joints[f"{side}_{end}"] - origin
            arm = (sign * x > 0) & (y > 0.15 * stature)
            tapes.setdefault(name, []).append(tape(origin + share * bone, bone, arm))
        hip, knee = joints[f"{side}_hip"], joints[f"{side}_knee"]
        level = crotch + _CROTCH_TO_THIGH * (knee[1] - crotch)
        point = hip + (knee - hip) * (level - hip[1]) / (knee[1] - hip[1])
        tapes.setdefault("thigh", []).append(tape(point, knee - hip, sign * x > 1e-3))
    return tapes
