"""Captured motion, carried onto a body in SMPL's layout and placed in the studio."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d, maximum_filter1d
from scipy.spatial.transform import Rotation

from phspd.body.model import pose_skeleton
from phspd.body.skeleton import JOINT_NAMES, LIMB_JOINTS, PARENTS
from phspd.errors import PhspdError
from phspd.geometry.mesh import unit
from phspd.simulation import limbs
from phspd.simulation.amass import read_amass
from phspd.simulation.bvh import BvhClip, read_bvh
from phspd.simulation.limbs import X, Y
from phspd.simulation.motion import Motion

_BVH_NAMES = {
    "pelvis": "hips hip pelvis",
    "spine1": "lowerback abdomen spine spine1",
    "spine3": "spine3 spine2 chest spine1",
    "neck": "neck1 neck",
    "head": "head",
    "collar": "collar shoulder",
    "shoulder": "arm shldr upperarm uparm shoulder",
    "elbow": "forearm lowarm elbow",
    "wrist": "wrist hand",
    "hip": "upleg thigh hip",
    "knee": "leg shin lowleg knee",
    "ankle": "ankle foot",
}
"""What skeletons call each of SMPL's joints, without the side, best first."""


def load_motion(path: Path, rest_joints: np.ndarray, seconds: float | None = None) -> Motion:
    """A BVH or AMASS file, or its first `seconds`, on a body with these (24, 3) joints at rest."""
    rest_joints = np.asarray(rest_joints, dtype=float)
    if path.suffix.lower() == ".bvh":
        motion = _retarget(path, read_bvh(path), rest_joints)
    elif path.suffix.lower() == ".npz":
        motion = read_amass(path)
    else:
        raise PhspdError(f"{path} is not a motion file. Give a .bvh, or an AMASS .npz.")
    if len(motion.pose) < 2:
        raise PhspdError(f"{path} holds a single pose. Give a motion of at least two frames.")
    kept = slice(None if seconds is None else max(int(np.ceil(seconds * motion.fps)), 1) + 1)
    return _place(replace(motion, pose=motion.pose[kept], transl=motion.transl[kept]), rest_joints)


def joint_positions(rest_joints: np.ndarray, pose: np.ndarray, transl: np.ndarray) -> np.ndarray:
    local = Rotation.from_rotvec(pose.reshape(-1, 3)).as_matrix().reshape(-1, 24, 3, 3)
    arrays = (torch.tensor(a, dtype=torch.float64) for a in (rest_joints, local, transl))
    return pose_skeleton(*arrays).joints.numpy()


def _place(motion: Motion, rest_joints: np.ndarray) -> Motion:
    """Centre the path on the origin and stand it on the floor."""
    joints = joint_positions(rest_joints, motion.pose, motion.transl)
    heights = np.hstack([joints[..., 1], _toe_tips(joints[..., 1])])
    standing = limbs.heights_above_sole(rest_joints)
    clearance = np.hstack([np.where(standing < 0.15, standing, 0.04), _toe_tips(standing)])
    lowest = (heights - clearance).min(axis=1)
    floor = np.quantile(lowest, 0.3)
    reach = max(round(0.1 * motion.fps), 1)
    sunk = maximum_filter1d((floor - lowest).clip(0), 2 * reach + 1)
    lift = gaussian_filter1d(sunk, reach / 2, radius=reach) - floor
    middle = (joints[:, 0].min(axis=0) + joints[:, 0].max(axis=0)) / 2
    return replace(motion, transl=motion.transl - middle * [1, 0, 1] + lift[:, None] * Y)


def _toe_tips(heights: np.ndarray) -> np.ndarray:
    return 1.45 * heights[..., [10, 11]] - 0.45 * heights[..., [7, 8]]


def _match_joints(path: Path, names: list[str]) -> dict[int, int]:
    """The clip's joint for each SMPL joint that it has."""
    plain = [re.sub(r".*:|[\W_]", "", name.lower()) for name in names]
    matches = {}
    for joint, name in enumerate(JOINT_NAMES):
        side, _, part = name.rpartition("_")
        forms = [f"{side}{{}}", f"{side[:1]}{{}}", f"{{}}{side[:1]}"]
        spellings = [f.format(alias) for alias in _BVH_NAMES.get(part, "").split() for f in forms]
        if found := [plain.index(spelling) for spelling in spellings if spelling in plain]:
            matches[joint] = found[0]
        elif joint == 0 or joint in LIMB_JOINTS:
            raise PhspdError(
                f"{path} has no joint that could be the {name.replace('_', ' ')}. "
                f"Rename that joint to '{name}'."
            )
    return matches


def _upright(path: Path, clip: BvhClip, source: dict[int, int]) -> BvhClip:
    """The clip in axes where its zero pose has y up and faces +z."""
    hip, other_hip, ankle = clip.rest_joints[[source[1], source[2], source[7]]]
    left, up = (np.sign(v) * (np.abs(v) == np.abs(v).max()) for v in (hip - other_hip, hip - ankle))
    R = np.stack([left, up, np.cross(left, up)])
    if not np.allclose(R @ R.T, np.eye(3)):
        raise PhspdError(f"{path} does not stand upright in its zero pose. Export it in a T-pose.")
    return replace(
        clip,
        rest_joints=clip.rest_joints @ R.T,
        joints=clip.joints @ R.T,
        R_world_joint=R @ clip.R_world_joint @ R.T,
    )


def _added_frames(clip: BvhClip, source: dict[int, int]) -> int:
    """Converters put a T-pose first, and at times a stray frame, before a jump into the motion."""
    span = unit(clip.joints[0, [source[20], source[21]]] - clip.joints[0, [source[16], source[17]]])
    if span[0] @ span[1] > -0.9 or len(clip.joints) < 4:
        return 0
    limb_joints = clip.joints[:12, [source[joint] for joint in LIMB_JOINTS]]
    moves = np.linalg.norm(np.diff(limb_joints, axis=0), axis=-1).max(axis=1)
    shin = np.linalg.norm(clip.rest_joints[source[4]] - clip.rest_joints[source[7]])
    jumps = np.flatnonzero(moves[:2] > max(2 * np.median(moves[2:]), 0.1 * shin))
    return int(jumps.max(initial=-1)) + 1


def _retarget(path: Path, clip: BvhClip, rest: np.ndarray) -> Motion:
    source = _match_joints(path, clip.names)
    clip = _upright(path, clip, source)
    first = _added_frames(clip, source)
    order = [source.get(joint, 0) for joint in range(24)]
    joints, turned = clip.joints[first:, order], clip.R_world_joint[first:, order]
    zero_pose = clip.rest_joints[order]
    joints = joints * limbs.leg_length(rest) / limbs.leg_length(zero_pose)

    world = turned.copy()
    if first:
        world[:, limbs.NECK] @= (
            clip.R_world_joint[0, order][limbs.NECK].mT @ clip.R_world_joint[0, order[0]]
        )
    pelvis = joints[:, [1, 2]].mean(axis=1) - world[:, 0] @ (rest[[1, 2]].mean(axis=0) - rest[0])
    for side in (limbs.LEFT, limbs.RIGHT):
        for chain, rest_hinge in ((limbs.LEGS[side][:3], X), (limbs.ARMS[side][1:], -side * Y)):
            top, middle, end = chain
            upper, lower = np.diff(joints[:, chain], axis=1).swapaxes(0, 1)
            hinge = _hinge(upper, lower, turned[:, top], rest_hinge)
            rest_upper, rest_lower = np.diff(rest[list(chain)], axis=0)
            if top in limbs.LEGS[side]:
                # Reaching for the ankle keeps a planted foot still on legs of other proportions.
                to_ankle = joints[:, end] - pelvis - world[:, 0] @ (rest[top] - rest[0])
                world[:, top], world[:, middle] = limbs.reach(rest[list(chain)], to_ankle, hinge)
            else:
                world[:, top] = limbs.aim(rest_upper, rest_hinge, upper, hinge)
                world[:, middle] = limbs.aim(rest_lower, rest_hinge, lower, hinge)
            spread = Rotation.align_vectors(zero_pose[end] - zero_pose[middle], rest_lower)[0]
            world[:, end] = turned[:, end] @ spread.as_matrix()
    for joint in sorted(set(range(24)) - set(source)):
        world[:, joint] = world[:, PARENTS[joint]]
    pose = limbs.to_pose(limbs.to_local(world))
    pose[:, [6, 9]] = pose[:, [9]] / 2  # skeletons differ in their spines, so share the bend
    return Motion(clip.fps, pose, pelvis - rest[0])


def _hinge(
    upper: np.ndarray, lower: np.ndarray, R_world_upper: np.ndarray, rest_hinge: np.ndarray
) -> np.ndarray:
    """A knee's or elbow's axis: across its bend or, while it is straight, where it usually is."""
    bend = np.cross(unit(upper), unit(lower))
    usual = unit(np.einsum("tji,tj->i", R_world_upper, bend) / len(bend) + 0.05 * rest_hinge)
    return unit(bend + 0.2 * R_world_upper @ usual)
