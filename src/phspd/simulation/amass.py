"""Reading AMASS motion capture."""

from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from phspd.errors import PhspdError
from phspd.simulation.motion import Motion
from phspd.storage.arrays import read_arrays

MAX_AMASS_BYTES = 256 << 20
_SHARED_JOINTS = 22
"""SMPL+H and SMPL-X follow SMPL as far as the wrists."""
_Z_UP_TO_Y_UP = Rotation.from_euler("x", -90, degrees=True)


def read_amass(path: Path) -> Motion:
    """The file's motion turned to y up. Its `transl` still suits the file's own body."""
    arrays = read_arrays(
        path, {"poses", "trans", "mocap_frame_rate", "mocap_framerate"}, MAX_AMASS_BYTES
    )
    try:
        poses, transl = arrays["poses"].astype(float), arrays["trans"].astype(float)
        rate = "mocap_frame_rate" if "mocap_frame_rate" in arrays else "mocap_framerate"
        fps = float(arrays[rate].item())
        pose = np.zeros((len(poses), 24, 3))
        pose[:, :_SHARED_JOINTS] = poses.reshape(len(poses), -1, 3)[:, :_SHARED_JOINTS]
        if transl.shape != (len(pose), 3):
            raise ValueError("trans and poses differ in length")
        if not (np.isfinite(pose).all() and np.isfinite(transl).all() and 0.1 <= fps <= 1e4):
            raise ValueError("a value is not finite, or the frame rate is out of range")
    except (KeyError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise PhspdError(
            f"Cannot read {path} as AMASS motion: {cause}. "
            "Give an .npz with poses, trans and mocap_framerate."
        ) from error
    pose[:, 0] = (_Z_UP_TO_Y_UP * Rotation.from_rotvec(pose[:, 0])).as_rotvec()
    return Motion(fps, pose, _Z_UP_TO_Y_UP.apply(transl))
