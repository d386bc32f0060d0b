"""BVH: the 24 joints at a fixed rate, y up, in centimetres and degrees."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from phspd.annotation.export.clip import Clip
from phspd.annotation.export.source import Source, gaps_table
from phspd.body.skeleton import JOINT_NAMES, PARENTS
from phspd.files import atomic_path

CM_PER_M = 100
_TURNS = "Zrotation Xrotation Yrotation"


def write(source: Source, out: Path) -> None:
    clip = source.accepted.moved(source.upright("y")).filled(source.rows)
    pelvis = CM_PER_M * (clip.transl + clip.rest_joints[0])
    angles = _euler_degrees(clip.pose[:, list(_depth_first(0))])
    motion = ["MOTION", f"Frames: {len(pelvis)}", f"Frame Time: {1 / source.rate:.8f}"]
    header = "\n".join(["HIERARCHY", *_hierarchy(0, clip.rest_joints, _tips(clip)), *motion])
    with atomic_path(out) as partial, partial.open("wb") as file:
        rows = np.hstack([pelvis, angles.reshape(len(pelvis), -1)])
        np.savetxt(file, rows, fmt="%.4f", header=header, comments="")
    source.note_gaps("are interpolated", gaps_table(out))


def _children(joint: int) -> list[int]:
    return [child for child, parent in enumerate(PARENTS) if parent == joint]


def _depth_first(joint: int) -> Iterator[int]:
    yield joint
    for child in _children(joint):
        yield from _depth_first(child)


def _hierarchy(joint: int, rest: np.ndarray, tips: dict[int, np.ndarray]) -> list[str]:
    # Readers differ on whether the root's position adds to its offset, so that offset is zero.
    if joint == 0:
        lines = [_offset(np.zeros(3)), f"CHANNELS 6 Xposition Yposition Zposition {_TURNS}"]
    else:
        lines = [_offset(rest[joint] - rest[PARENTS[joint]]), f"CHANNELS 3 {_TURNS}"]
    for child in _children(joint):
        lines += _hierarchy(child, rest, tips)
    if joint in tips:
        lines += _block("End Site", [_offset(tips[joint])])
    return _block(f"{'JOINT' if joint else 'ROOT'} {JOINT_NAMES[joint]}", lines)


def _block(title: str, lines: list[str]) -> list[str]:
    return [title, "{", *(f"\t{line}" for line in lines), "}"]


def _offset(metres: np.ndarray) -> str:
    return "OFFSET {:.4f} {:.4f} {:.4f}".format(*(CM_PER_M * metres))


def _tips(clip: Clip) -> dict[int, np.ndarray]:
    """From each last joint to the end of its part: the crown, the toes and the fingertips."""
    vertices, rest = clip.rest_vertices(), clip.rest_joints
    directions = {
        "head": (0, 1, 0), "left_foot": (0, 0, 1), "right_foot": (0, 0, 1),
        "left_hand": (1, 0, 0), "right_hand": (-1, 0, 0),
    }  # fmt: skip
    weights, tips = clip.body.mesh.weights.numpy(), {}
    for name, direction in directions.items():
        joint = JOINT_NAMES.index(name)
        reach = (vertices[weights[:, joint] > 0.1] - rest[joint]) @ direction
        tips[joint] = np.multiply(direction, reach.max(initial=0.02))
    return tips


def _euler_degrees(pose: np.ndarray) -> np.ndarray:
    """Z, X, Y angles with no jump between frames, since players interpolate each on its own."""
    with warnings.catch_warnings(action="ignore"):  # at gimbal lock any split is the same rotation
        angles = Rotation.from_rotvec(pose.reshape(-1, 3)).as_euler("ZXY").reshape(pose.shape)
    twin = np.pi + angles * [1, -1, 1]
    same, other = (np.cos(choice[1:] - angles[:-1]).sum(axis=-1) for choice in (angles, twin))
    flipped = np.cumsum(np.pad(other > same, ((1, 0), (0, 0))), axis=0) % 2 == 1
    return np.degrees(np.unwrap(np.where(flipped[..., None], twin, angles), axis=0))
