"""EasyMocap's intri.yml and extri.yml."""

import re
from pathlib import Path
from typing import Any

from phspd.errors import PhspdError
from phspd.geometry.rig import Rig
from phspd.storage.calibration_formats.entries import (
    OWN_FIELDS,
    Entry,
    five_term_lens,
    make_entry,
    own_fields,
    rotation_vector,
    size_from_centre,
)
from phspd.storage.calibration_formats.opencv_yaml import read_opencv_yaml, write_opencv_yaml
from phspd.storage.frame_files import child

INTRINSICS_FILE = "intri.yml"
EXTRINSICS_FILE = "extri.yml"


def read_easymocap(folder: Path) -> dict[str, Any]:
    """The content of a rig.json. Without extri.yml the cameras have no poses."""
    lenses, poses = read_opencv_yaml(child(folder, INTRINSICS_FILE)), child(folder, EXTRINSICS_FILE)
    values = lenses | (read_opencv_yaml(poses) if poses.exists() else {})
    cameras = [_entry(str(name), values) for name in lenses["names"]]
    return {"cameras": cameras, "fps": lenses.get("fps"), "unit": values.get("unit")}


def write_easymocap(folder: Path, rig: Rig) -> None:
    """An eight-term lens is refitted to the five terms that the format holds."""
    names = [camera.name for camera in rig.cameras]
    if odd := [name for name in names if not re.fullmatch(r"[\w -]+", name)]:
        raise PhspdError(
            f"EasyMocap cannot read the camera name '{odd[0]}'. Use letters, digits, - and _."
        )
    lenses: dict[str, Any] = {"names": names, "fps": float(rig.fps)}
    poses: dict[str, Any] = {"names": names, "unit": "m"}
    for camera in (five_term_lens(camera)[0] for camera in rig.cameras):
        T = camera.T_camera_world
        lens: Entry = {"K": camera.K, "dist": camera.distortion[None]}
        lens |= {"H": int(camera.height), "W": int(camera.width), **own_fields(camera)}
        pose = {"R": rotation_vector(camera)[:, None], "Rot": T[:3, :3], "T": T[:3, 3:]}
        lenses |= {f"{key}_{camera.name}": value for key, value in lens.items()}
        poses |= {f"{key}_{camera.name}": value for key, value in pose.items()}
    write_opencv_yaml(folder / INTRINSICS_FILE, lenses)
    write_opencv_yaml(folder / EXTRINSICS_FILE, poses)


def _entry(name: str, values: dict[str, Any]) -> Entry:
    def get(key: str) -> Any:
        return values.get(f"{key}_{name}")

    K = values[f"K_{name}"]
    size = (get("W"), get("H")) if min(get("W") or 0, get("H") or 0) > 0 else size_from_centre(K)
    rotation = get("Rot") if get("R") is None else get("R")
    entry = make_entry(name, size, K, get("dist"), rotation, get("T"))
    return entry | {field: get(field) for field in OWN_FIELDS if get(field) is not None}
