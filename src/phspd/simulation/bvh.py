"""Reading BVH motion capture."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from phspd.errors import PhspdError
from phspd.files import read_text

MAX_JOINTS = 1000
MAX_JOINT_FRAMES = 10_000_000
"""Twenty minutes of 70 joints at 120 fps."""
_WORD = re.compile(r"\S+")


@dataclass(frozen=True)
class BvhClip:
    """J joints in T frames, in the file's own unit and axes."""

    names: list[str]
    fps: float
    rest_joints: np.ndarray
    """(J, 3) with every channel at zero."""
    joints: np.ndarray
    """(T, J, 3)"""
    R_world_joint: np.ndarray
    """(T, J, 3, 3)"""


@dataclass(frozen=True)
class _Joint:
    name: str
    parent: int
    offset: np.ndarray
    channels: list[str]


def read_bvh(path: Path) -> BvhClip:
    # BVH separates numbers by white space alone, so a comma can only be a decimal one.
    text = read_text(path).replace(",", ".")
    header = re.search(r"\bMOTION\s+Frames\s*:\s*(\d+)\s+Frame\s+Time\s*:\s*(\S+)", text, re.I)
    try:
        if header is None:
            raise ValueError("it has no MOTION section with Frames and Frame Time")
        joints = _parse_hierarchy(text[: header.start()])
        frames, seconds = int(header[1]), float(header[2])
        if frames * len(joints) > MAX_JOINT_FRAMES:
            raise PhspdError(
                f"{path} has {frames:,} frames of {len(joints)} joints, which is over "
                f"{MAX_JOINT_FRAMES:,} in all. Export a shorter part."
            )
        words = _WORD.finditer(text, header.end())
        values = np.fromiter((word[0] for word in words), float)
        expected = frames * sum(len(joint.channels) for joint in joints)
        if len(values) != expected or not expected:
            raise ValueError(
                f"its {frames} frames need {expected} numbers and it has {len(values)}"
            )
        if not (np.isfinite(values).all() and 1e-4 <= seconds <= 10):
            raise ValueError("a value is not finite, or Frame Time is not in seconds")
    except ValueError as error:
        raise PhspdError(f"{path} is not a valid BVH file: {error}. Export it again.") from error
    return _animate(joints, values.reshape(frames, -1), 1 / seconds)


def _parse_hierarchy(text: str) -> list[_Joint]:
    joints: list[_Joint] = []
    open_blocks = [-1]
    # A block's name comes just before its brace, and its own fields just after.
    pieces = re.split(r"([{}])", text)
    for before, brace, fields in zip(pieces[::2], pieces[1::2], pieces[2::2], strict=False):
        if brace == "}":
            open_blocks = open_blocks[:-1] or [-1]
            continue
        if heading := re.search(r"\b(?:ROOT|JOINT)\s+(.+)", before, re.I):
            name = heading[1].strip()
            found = re.search(r"OFFSET\s+(\S+)\s+(\S+)\s+(\S+)", fields, re.I)
            if found is None or not np.isfinite(offset := np.array(found.groups(), float)).all():
                raise ValueError(f"joint {name} has no OFFSET of three numbers")
            channels = re.findall(r"\b[xyz](?:position|rotation)\b", fields.lower())
            joints.append(_Joint(name, open_blocks[-1], offset, channels))
        open_blocks.append(len(joints) - 1)
    if not 0 < len(joints) <= MAX_JOINTS:
        raise ValueError(f"it has {len(joints)} joints, where 1 to {MAX_JOINTS} are allowed")
    return joints


def _animate(joints: list[_Joint], values: np.ndarray, fps: float) -> BvhClip:
    # One extra joint at the end, at the origin, is the root's parent.
    rest = np.zeros((len(joints) + 1, 3))
    positions = np.zeros((len(values), len(joints) + 1, 3))
    rotations = np.tile(np.eye(3), (len(values), len(joints) + 1, 1, 1))
    columns = iter(values.T)
    for index, joint in enumerate(joints):
        offset, rotation = np.tile(joint.offset, (len(values), 1)), rotations[:, joint.parent]
        for channel, column in zip(joint.channels, columns, strict=False):
            if channel.endswith("position"):
                offset[:, "xyz".index(channel[0])] = column
            else:
                rotation = (
                    rotation @ Rotation.from_euler(channel[0], column[:, None], True).as_matrix()
                )
        rest[index] = rest[joint.parent] + joint.offset
        turned = np.einsum("tij,tj->ti", rotations[:, joint.parent], offset)
        positions[:, index], rotations[:, index] = positions[:, joint.parent] + turned, rotation
    return BvhClip([j.name for j in joints], fps, rest[:-1], positions[:, :-1], rotations[:, :-1])
