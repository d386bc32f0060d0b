"""Reading and writing rig.json."""

import json
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

import numpy as np

from phspd.errors import PhspdError
from phspd.files import lower_keys, read_json, read_text, require_version, write_text
from phspd.geometry.camera import Camera, CameraKind, nominal_intrinsics
from phspd.geometry.rig import Rig
from phspd.storage.rig_checks import check_rig

RIG_FILE = "rig.json"
RIG_VERSION = 1
MAX_RIG_BYTES = 4 << 20
MAX_CAMERAS = 256
MAX_IMAGE_SIDE = 16384

_KIND_SPELLINGS = {"colour": "color", "polarisation": "polarization"}
_RIG_FIELDS = ("version", "fps", "calibrated", "cameras")
_CAMERA_FIELDS = (
    "name", "kind", "device", "width", "height", "K", "distortion", "T_camera_world",
    "depth_unit", "depth_bias",
)  # fmt: skip
_OTHER_TOOLS_FIELDS = {
    "fps": ("frame_rate", "framerate"),
    "distortion": ("d", "dist", "dist_coeffs", "distcoeffs", "distcoef", "distortion_coefficients"),
    "depth_unit": ("depth_scale",),
}


def read_rig(path: Path, unit: str | None = None, lenses_only: bool = False) -> Rig:
    """Read a rig.json or another tool's calibration, or the one in a folder.

    `unit` (m, cm or mm) is for files that store none. With `lenses_only`, poses are not read.
    """
    # The other formats are checked by `rig_from_json`, so they import this module.
    from phspd.storage.calibration_formats.reading import read_azure_rig, read_foreign_rig

    if (path / RIG_FILE).is_file():
        path = path / RIG_FILE
    if path.is_dir() or path.suffix.lower() in (".toml", ".yml", ".yaml"):
        return read_foreign_rig(path, unit, lenses_only)
    if path.suffix.lower() == ".pkl":
        from phspd.storage.phspd_rig import read_phspd_rig

        return read_phspd_rig(path)
    if '"CalibrationInformation"' in read_text(path, MAX_RIG_BYTES)[:100]:
        return read_azure_rig(path)
    return rig_from_json(read_json(path, MAX_RIG_BYTES), path, lenses_only)


def write_rig(path: Path, rig: Rig) -> None:
    text = json.dumps(rig_to_json(rig), indent=2, ensure_ascii=False)
    one_row_a_line = re.sub(r"\[\n[-+.,\de\s]+\]", lambda row: str(json.loads(row[0])), text)
    write_text(path, one_row_a_line + "\n")


def rig_to_json(rig: Rig) -> dict[str, Any]:
    content: dict[str, Any] = {"version": RIG_VERSION, "fps": float(rig.fps)}
    if not rig.calibrated:
        content["calibrated"] = False
    return content | {"cameras": [_camera_to_json(camera) for camera in rig.cameras]}


def rig_from_json(content: Any, path: Path, lenses_only: bool = False) -> Rig:
    """The rig in parsed JSON. Errors name `path`."""
    content = _fields(content, _RIG_FIELDS, path)
    entries = content.get("cameras")
    if not isinstance(entries, list) or not 0 < len(entries) <= MAX_CAMERAS:
        raise PhspdError(
            f"{path} is not a rig: it needs 'cameras', a list of 1 to {MAX_CAMERAS} cameras."
        )
    require_version(path, content.get("version"), RIG_VERSION)
    try:
        fps = float(_numbers(content, "fps", (), default=Rig.fps))
        if not 0 < fps <= 10_000:
            raise ValueError("'fps' must be above 0 and at most 10000")
    except ValueError as error:
        raise PhspdError(f"{path}: {error}.") from error
    entries = [_fields(entry, _CAMERA_FIELDS, path) for entry in entries]
    if lenses_only:
        entries = [entry | {"T_camera_world": None} for entry in entries]
    cameras = []
    for number, entry in enumerate(entries, start=1):
        try:
            cameras.append(_camera_from_json(entry))
        except ValueError as error:
            raise PhspdError(f"{path}, camera {entry.get('name', number)!r}: {error}.") from error
    placed = all(entry.get("T_camera_world") is not None for entry in entries)
    disowned = str(content.get("calibrated")).lower() in ("false", "0")
    return check_rig(Rig(tuple(cameras), fps, placed and not disowned), path)


def _fields(entry: Any, known: tuple[str, ...], path: Path) -> dict[str, Any]:
    """The `known` fields, in any letter case. A misspelt one must not leave its default to act."""
    given = lower_keys(entry) if isinstance(entry, dict) else {}
    fields = {name: given.pop(name.lower()) for name in known if name.lower() in given}
    for name in sorted(_OTHER_TOOLS_FIELDS.keys() & known - fields.keys()):
        meant = [key for key in given if key in _OTHER_TOOLS_FIELDS[name]]
        if meant := meant or get_close_matches(name, given, cutoff=0.8):
            raise PhspdError(
                f"{path} has '{meant[0]}' but no '{name}'. Rename it, or add '{name}' beside it."
            )
    return fields


def _camera_to_json(camera: Camera) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": camera.name, "kind": camera.kind, "device": camera.device}
    entry |= {"width": int(camera.width), "height": int(camera.height)}
    if camera.has_intrinsics:
        entry |= {"K": camera.K.tolist(), "distortion": camera.distortion.tolist()}
    entry["T_camera_world"] = camera.T_camera_world.tolist()
    if camera.kind == "depth":
        entry["depth_unit"] = float(camera.depth_unit)
        if camera.depth_bias:
            entry["depth_bias"] = float(camera.depth_bias)
    return entry


def _camera_from_json(entry: dict[str, Any]) -> Camera:
    if not isinstance(entry.get("name"), str):
        raise ValueError("it needs a 'name', in quotes")
    spelled = str(entry.get("kind")).strip().lower()
    kind: Any = _KIND_SPELLINGS.get(spelled, spelled)
    if kind not in get_args(CameraKind):
        raise ValueError(f"'kind' must be one of {', '.join(get_args(CameraKind))}")
    size = [float(_numbers(entry, key, ())) for key in ("width", "height")]
    if not all(side.is_integer() and 0 < side <= MAX_IMAGE_SIDE for side in size):
        raise ValueError(f"'width' and 'height' must be whole numbers from 1 to {MAX_IMAGE_SIDE}")
    width, height = map(int, size)
    return Camera(
        name=entry["name"],
        kind=kind,
        device=str(entry["name"] if entry.get("device") in (None, "") else entry["device"]),
        width=width,
        height=height,
        K=_numbers(entry, "K", (3, 3), default=nominal_intrinsics(width, height)),
        distortion=_distortion(_numbers(entry, "distortion", (-1,), default=np.zeros(5))),
        T_camera_world=_numbers(entry, "T_camera_world", (4, 4), default=np.eye(4)),
        depth_unit=float(_numbers(entry, "depth_unit", (), default=Camera.depth_unit)),
        depth_bias=float(_numbers(entry, "depth_bias", (), default=0.0)),
        has_intrinsics=entry.get("K") is not None,
    )


def _numbers(entry: dict[str, Any], key: str, shape: tuple[int, ...], default: Any = None) -> Any:
    value = default if entry.get(key) is None else entry[key]
    try:
        numbers = np.array(value, dtype=float).reshape(shape)
        if np.isfinite(numbers).all():
            return numbers
    except (ValueError, TypeError, OverflowError):
        pass
    wanted = ("a number", "a list of numbers", f"a {'x'.join(map(str, shape))} matrix of numbers")
    raise ValueError(f"'{key}' must be {wanted[len(shape)]}")


def _distortion(terms: np.ndarray) -> np.ndarray:
    if terms[8:].any():
        raise ValueError(
            "'distortion' has more than eight terms. Calibrate without prism and tilt terms"
        )
    length = 5 if len(terms) <= 5 else 8  # lengths that OpenCV accepts
    return np.pad(terms, (0, 8))[:length]
