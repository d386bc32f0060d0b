"""A pose in closed form from 3D keypoints, close enough for Gauss-Newton to finish."""

import roma
import torch
from torch import Tensor
from torch.nn.functional import normalize

from phspd.body.skeleton import KEYPOINT_NAMES
from phspd.fitting.parameters import ROOT, columns_of, minus, plus
from phspd.fitting.priors import pose_prior

_TRUNK = [k for k, name in enumerate(KEYPOINT_NAMES) if name.endswith(("neck", "hip", "shoulder"))]
LIMBS = {
    # The limb's three joints, and the axis about which the middle one bends.
    "left arm": ((16, 18, 20), (0.0, -1.0, 0.0)),
    "right arm": ((17, 19, 21), (0.0, 1.0, 0.0)),
    "left leg": ((1, 4, 7), (1.0, 0.0, 0.0)),
    "right leg": ((2, 5, 8), (1.0, 0.0, 0.0)),
}


def limb_keypoints(limb: str) -> list[int]:
    side, kind = limb.split()
    names = ("shoulder", "elbow", "wrist") if kind == "arm" else ("hip", "knee", "ankle")
    return [KEYPOINT_NAMES.index(f"{side}_{name}") for name in names]


def first_guess(
    keypoints: Tensor, confidence: Tensor, rest_keypoints: Tensor, rest_pelvis: Tensor
) -> Tensor:
    """(T, SIZE) parameters from (T, K, 3) keypoints. Gaps are bridged from both sides."""
    parameters = pose_prior(keypoints.device).usual.repeat(len(keypoints), 1)
    R_world_root, pelvis = _place_trunk(keypoints, confidence, rest_keypoints - rest_pelvis)
    parameters[:, :3] = pelvis - rest_pelvis
    parameters[:, ROOT] = roma.rotmat_to_rotvec(R_world_root)
    parameters = _bridged(parameters, (confidence > 0).sum(-1) >= 4)

    for limb, (joints, _) in LIMBS.items():
        chain = limb_keypoints(limb)
        known = (confidence[:, chain] > 0).all(-1)
        if known.any():
            columns = columns_of(*joints[:2])
            aimed = keypoints[:, chain] @ R_world_root
            parameters[:, columns] = aim_limb(limb, aimed, rest_keypoints)
            parameters[:, columns] = _bridged(parameters, known)[:, columns]
    return parameters


def _place_trunk(keypoints: Tensor, confidence: Tensor, rest: Tensor) -> tuple[Tensor, Tensor]:
    """Rigidly, leaving out trunk keypoints whose distances to the others are impossible."""
    trunk, rest_trunk = keypoints[:, _TRUNK], rest[_TRUNK]
    misfit = (torch.cdist(trunk, trunk) - torch.cdist(rest_trunk, rest_trunk)).abs()
    misfit = misfit.masked_fill(confidence[:, None, _TRUNK] == 0, torch.nan)
    weights = 1e-3 * confidence + 1e-9
    weights[:, _TRUNK] *= 1e3 / (1 + (misfit.nanquantile(0.6, dim=-1).nan_to_num() / 0.08) ** 4)
    return roma.rigid_points_registration(rest.expand_as(keypoints), keypoints, weights=weights)


def aim_limb(limb: str, chain: Tensor, rest_keypoints: Tensor) -> Tensor:
    """(T, 6) rotations that lay a limb along (T, 3, 3) points in its parent's frame."""
    hinge = chain.new_tensor(LIMBS[limb][1])
    rest = normalize(rest_keypoints[limb_keypoints(limb)].diff(dim=0)[0], dim=0)
    upper, lower = normalize(chain.diff(dim=1), dim=-1).unbind(1)
    swing = roma.rotvec_to_rotmat(_turn_between(rest.expand_as(upper), upper))
    # A straight limb does not show its bending plane, so it falls back on the least twist.
    seen_hinge = torch.linalg.cross(upper, lower) + 0.2 * swing @ hinge
    upper_turn = _frame(upper, seen_hinge) @ _frame(rest, hinge).T
    bend = (upper * lower).sum(-1, keepdim=True).clamp(-1, 1).acos()
    return torch.cat([roma.rotmat_to_rotvec(upper_turn), bend * hinge], dim=-1)


def _bridged(parameters: Tensor, known: Tensor) -> Tensor:
    """With the frames that are not `known` put on straight lines between those that are."""
    if not known.any():
        return parameters
    frames = torch.arange(len(known), device=known.device)
    kept = frames[known]
    before = kept[(torch.searchsorted(kept, frames, right=True) - 1).clamp(min=0)]
    after = kept[torch.searchsorted(kept, frames).clamp(max=len(kept) - 1)]
    share = ((frames - before) / (after - before).clamp(min=1)).clamp(0, 1)
    return plus(parameters[before], share[:, None] * minus(parameters[after], parameters[before]))


def _turn_between(start: Tensor, end: Tensor) -> Tensor:
    angle = (start * end).sum(-1, keepdim=True).clamp(-1, 1).acos()
    return normalize(torch.linalg.cross(start, end), dim=-1) * angle


def _frame(first: Tensor, second: Tensor) -> Tensor:
    return roma.special_gramschmidt(torch.stack([first, second], dim=-1), epsilon=1e-9)
