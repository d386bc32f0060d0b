"""Where detectors' keypoints lie on a body, found from its geometry so that any mesh will do."""

import numpy as np
import torch
from torch import Tensor

from phspd.body.model import Body, SkinnedPoints
from phspd.body.skeleton import JOINT_NAMES, KEYPOINT_NAMES, PARENTS

_BETWEEN_JOINTS = {
    "neck": ("left_shoulder", "right_shoulder"),  # OpenPose's neck, which is below SMPL's
    "mid_hip": ("left_hip", "right_hip"),
}


def keypoint_landmarks(body: Body) -> SkinnedPoints:
    """The 28 `KEYPOINT_NAMES`. Those named after a limb joint or a hand are exactly that joint."""
    on_skin = _skin_landmarks(body.mesh.template.cpu().numpy(), body.mesh.weights.cpu().numpy())
    parts = []
    for name in KEYPOINT_NAMES:
        if name in on_skin:
            index = torch.from_numpy(on_skin[name]).to(body.faces.device)[None]
            mix = body.mesh.template.new_full(index.shape, 1 / index.shape[1])
            parts.append(body.mesh.blend(index, mix))
        else:
            parts.append(_at_joints(body, _BETWEEN_JOINTS.get(name, (name,))))

    def joined(field: str) -> Tensor:
        return torch.cat([getattr(part, field) for part in parts])

    posedirs = None if body.mesh.posedirs is None else joined("posedirs")
    return SkinnedPoints(joined("template"), joined("shapedirs"), posedirs, joined("weights"))


def _at_joints(body: Body, names: tuple[str, ...]) -> SkinnedPoints:
    """The mean of joints, carried by the nearest joint above them all."""
    joints = [JOINT_NAMES.index(name) for name in names]
    carriers = {PARENTS[joint] for joint in joints}
    while len(carriers) > 1:
        carriers = {PARENTS[joint] for joint in carriers}
    weights = body.mesh.weights.new_zeros(1, 24)
    weights[0, carriers.pop()] = 1
    posedirs = body.mesh.posedirs
    return SkinnedPoints(
        body.joint_template[joints].mean(0, keepdim=True),
        body.joint_shapedirs[joints].mean(0, keepdim=True),
        None if posedirs is None else torch.zeros_like(posedirs[:1]),
        weights,
    )


def _skin_landmarks(vertices: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    """For each landmark on the face or feet, a few vertices that average to it."""

    def part(*names: str) -> np.ndarray:
        joints = [JOINT_NAMES.index(name) for name in names]
        return np.flatnonzero(np.isin(weights.argmax(1), joints))

    def furthest(among: np.ndarray, direction: tuple[float, ...], count: int = 3) -> np.ndarray:
        return among[np.argsort(vertices[among] @ direction, kind="stable")[-count:]]

    def nearest(among: np.ndarray, target: np.ndarray, count: int = 3) -> np.ndarray:
        distance = np.linalg.norm(vertices[among] - target, axis=1)
        return among[np.argsort(distance, kind="stable")[:count]]

    head = part("head")
    nose = furthest(head, (0, 0, 1))
    tip, low, high = vertices[nose].mean(0), vertices[head].min(0), vertices[head].max(0)
    depth = high[2] - low[2]
    found = {
        "nose": nose,
        "head_top": nearest(head, np.array([tip[0], high[1], tip[2] - depth / 2])),
    }
    for side, x in (("left", 1), ("right", -1)):
        # Offsets from the tip of the nose, as shares of the head's depth.
        found[f"{side}_eye"] = nearest(head, tip + depth * np.array([0.15 * x, 0.16, -0.12]))
        found[f"{side}_ear"] = nearest(head, tip + depth * np.array([0.38 * x, 0.06, -0.53]), 6)
        foot = part(f"{side}_ankle", f"{side}_foot")
        found[f"{side}_big_toe"] = furthest(foot, (-0.4 * x, 0, 1))
        found[f"{side}_small_toe"] = furthest(foot, (x, 0, 0.6))
        found[f"{side}_heel"] = furthest(foot, (0, -0.3, -1))
    return found
