"""Saving a rig in the format that a path names."""

from collections.abc import Callable
from pathlib import Path

from phspd.errors import PhspdError
from phspd.geometry.rig import Rig
from phspd.storage.calibration_formats.anipose import write_anipose
from phspd.storage.calibration_formats.easymocap import (
    EXTRINSICS_FILE,
    INTRINSICS_FILE,
    write_easymocap,
)
from phspd.storage.calibration_formats.entries import five_term_lens
from phspd.storage.rig_file import write_rig


def rig_writer(path: Path) -> Callable[[Path, Rig], None]:
    if not path.is_dir():
        if path.name in (INTRINSICS_FILE, EXTRINSICS_FILE):
            return lambda file, rig: write_easymocap(file.parent, rig)
        if writer := {".json": write_rig, ".toml": write_anipose}.get(path.suffix.lower()):
            return writer
    raise PhspdError(
        f"{path} names no calibration format. End the path in .json (phspd), .toml (anipose and "
        f"Pose2Sim) or {INTRINSICS_FILE} (EasyMocap)."
    )


def save_rig(path: Path, rig: Rig) -> list[str]:
    """Write the rig, and return a note for each lens that the format could not hold exactly."""
    writer = rig_writer(path)
    if writer is not write_rig and not rig.calibrated:
        raise PhspdError(
            f"Cannot write {path}: the rig lacks poses or lenses, which only a .json file can "
            "record. Calibrate it first."
        )
    writer(path, rig)
    errors = {} if writer is write_rig else {c.name: five_term_lens(c)[1] for c in rig.cameras}
    return [
        f"The eight-term lens of {name} was refitted to five terms, to within {error:.2f} px."
        for name, error in errors.items()
        if error
    ]
