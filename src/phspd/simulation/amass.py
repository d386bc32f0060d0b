"""Reading AMASS motion capture."""

import zipfile
import zlib
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from phspd.errors import PhspdError
from phspd.simulation.motion import Motion

_SHARED_JOINTS = 22
"""SMPL+H and SMPL-X follow SMPL as far as the wrists."""
_Z_UP_TO_Y_UP = Rotation.from_euler("x", -90, degrees=True)


def read_amass(path: Path) -> Motion:
    """The file's motion turned to y up. Its `transl` still suits the file's own body."""
    try:
        with zipfile.ZipFile(path), np.load(path) as archive:
            poses, transl = archive["poses"].astype(float), archive["trans"].astype(float)
            rate = "mocap_frame_rate" if "mocap_frame_rate" in archive else "mocap_framerate"
            fps = float(archive[rate].item())
        pose = np.zeros((len(poses), 24, 3))
        pose[:, :_SHARED_JOINTS] = poses.reshape(len(poses), -1, 3)[:, :_SHARED_JOINTS]
        if transl.shape != (len(pose), 3):
            raise ValueError("trans and poses differ in length")
        if not (np.isfinite(pose).all() and np.isfinite(transl).all() and 0.1 <= fps <= 1e4):
            raise ValueError("a value is not finite, or the frame rate is out of range")
    except (
        OSError,
        EOFError,
        KeyError,
        TypeError,
        ValueError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise PhspdError(
            f"Cannot read {path} as AMASS motion: {error}. "
            "Give an .npz with poses, trans and mocap_framerate."
        ) from error
    pose[:, 0] = (_Z_UP_TO_Y_UP * Rotation.from_rotvec(pose[:, 0])).as_rotvec()
    return Motion(fps, pose, _Z_UP_TO_Y_UP.apply(transl))
