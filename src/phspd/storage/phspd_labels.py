"""The labels published with PHSPD v1: SMPL parameters in the polarization camera's frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from phspd.errors import PhspdError
from phspd.files import read_text
from phspd.storage.frame_files import child
from phspd.storage.phspd_layout import JOINTS_FILE, SMPL_FILE
from phspd.storage.tables import MAX_FRAME

if TYPE_CHECKING:
    from phspd.body.model import Body

MAX_MODEL_MISMATCH_M = 0.005


@dataclass(frozen=True, eq=False)
class PublishedLabels:
    """Frames that the authors rejected have no row, and each frame has its own shape."""

    frame: np.ndarray
    """(T,)"""
    betas: np.ndarray
    """(T, 10)"""
    pose: np.ndarray
    """(T, 24, 3)"""
    transl: np.ndarray
    """(T, 3)"""
    joints: np.ndarray
    """(T, 24, 3)"""

    def pick_body(self, bodies: Sequence["Body"]) -> "Body":
        """The SMPL model that reproduces the joints: the files do not say which was used."""
        import torch

        rows = slice(None, None, max(1, len(self.frame) // 50))
        inputs = [torch.from_numpy(values[rows]) for values in (self.betas, self.pose, self.transl)]
        misses = [body.skeleton(*inputs).joints.numpy() - self.joints[rows] for body in bodies]
        errors = [np.linalg.norm(miss, axis=-1).mean() for miss in misses]
        if min(errors) > MAX_MODEL_MISMATCH_M:
            raise PhspdError(
                f"No body given reproduces the published joints: the closest is "
                f"{1000 * min(errors):.0f} mm off. Give SMPL 1.0's male and female models."
            )
        return bodies[int(np.argmin(errors))]


def read_published_labels(folder: Path) -> PublishedLabels:
    """Join a sequence's two text files on the frame number."""
    joint_frames, joints = _read_rows(child(folder, JOINTS_FILE), 72)
    smpl_frames, smpl = _read_rows(child(folder, SMPL_FILE), 85)
    frame, in_joints, in_smpl = np.intersect1d(joint_frames, smpl_frames, return_indices=True)
    transl, betas, pose = np.split(smpl[in_smpl], [3, 13], axis=1)
    return PublishedLabels(
        frame, betas, pose.reshape(-1, 24, 3), transl, joints[in_joints].reshape(-1, 24, 3)
    )


def _read_rows(path: Path, width: int) -> tuple[np.ndarray, np.ndarray]:
    rows: dict[int, np.ndarray] = {}
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        if not (cells := line.split()):
            continue
        try:
            frame, values = int(cells[0]), np.array(cells[1:], np.float32).reshape(width)
            if not (0 <= frame <= MAX_FRAME and np.isfinite(values).all()):
                raise ValueError
        except ValueError as error:
            raise PhspdError(
                f"{path}, line {number} is not a frame number and {width} values. Get a fresh copy."
            ) from error
        if not np.array_equal(rows.setdefault(frame, values), values):
            raise PhspdError(f"{path}, line {number} labels frame {frame} again. Remove one line.")
    return np.fromiter(rows, np.int64), np.array(list(rows.values()), np.float32).reshape(-1, width)
