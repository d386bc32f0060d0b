"""The TOML calibrations of anipose and Pose2Sim, and caliscope's variation on them."""

import tomllib
from pathlib import Path
from typing import Any

import tomli_w

from phspd.errors import PhspdError
from phspd.files import read_text, write_text
from phspd.geometry.rig import Rig
from phspd.storage.calibration_formats.entries import (
    OWN_FIELDS,
    Entry,
    five_term_lens,
    make_entry,
    own_fields,
    rotation_vector,
)
from phspd.storage.rig_file import MAX_RIG_BYTES


def read_toml(path: Path) -> dict[str, Any]:
    """The content of a rig.json."""
    content = tomllib.loads(read_text(path, MAX_RIG_BYTES))
    nested = content.get("cameras")
    tables = {f"cam_{key}": table for key, table in nested.items()} if nested else content
    cameras = [
        _entry(path, key, table)
        for key, table in tables.items()
        if isinstance(table, dict) and "matrix" in table and not table.get("ignore")
    ]
    if not cameras:
        raise PhspdError(
            f"{path} has no table with a camera's 'matrix'. Check that it is a calibration."
        )
    metadata = content.get("metadata", {})
    return {"cameras": cameras, "fps": metadata.get("fps"), "unit": metadata.get("unit")}


def write_anipose(path: Path, rig: Rig) -> None:
    """In metres. An eight-term lens is refitted to the five terms that the format holds."""
    tables: dict[str, Any] = {}
    digits = len(str(len(rig.cameras) - 1))  # anipose sorts the tables' names as text
    for index, camera in enumerate(five_term_lens(camera)[0] for camera in rig.cameras):
        tables[f"cam_{index:0{digits}}"] = {
            "name": camera.name,
            "size": [int(camera.width), int(camera.height)],
            "matrix": camera.K.astype(float).tolist(),
            "distortions": camera.distortion.astype(float).tolist(),
            "rotation": rotation_vector(camera).tolist(),
            "translation": camera.T_camera_world[:3, 3].tolist(),
            "fisheye": False,
            **own_fields(camera),
        }
    write_text(path, tomli_w.dumps(tables | {"metadata": {"unit": "m", "fps": float(rig.fps)}}))


def _entry(path: Path, key: str, table: dict[str, Any]) -> Entry:
    name = str(table.get("name") or key)
    if table.get("fisheye"):
        raise PhspdError(
            f"{path}: {name} has a fisheye lens model, which phspd does not use. Calibrate it "
            "with `phspd calibrate`, or undistort its images first."
        )
    # caliscope writes "null" for the pose of a camera that it has not placed.
    pose = (
        table[k] if table.get(k, "null") != "null" else None for k in ("rotation", "translation")
    )
    entry = make_entry(name, table["size"], table["matrix"], table.get("distortions"), *pose)
    return entry | {field: table[field] for field in OWN_FIELDS if field in table}
