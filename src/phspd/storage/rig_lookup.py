"""Which calibration a take uses: --rig, else its own, else the nearest rig.json above it."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from phspd.errors import PhspdError
from phspd.geometry.camera import Camera
from phspd.geometry.rig import Rig
from phspd.storage.rig_file import RIG_FILE, read_rig

AS_RECORDED = Path("<as recorded>")
"""In place of a rig file: the take's own account of its cameras, whatever lies around it."""


def choose_rig(path: Path, recorded: Rig, rig_file: Path | None) -> Rig:
    """The rig for the take at `path`, whose own account of its cameras is `recorded`."""
    if rig_file is AS_RECORDED:
        return recorded
    if rig_file is not None:
        return with_calibration(recorded, read_rig(rig_file), rig_file)
    if not recorded.calibrated:
        for candidate in rig_files_above(path):
            above = read_rig(candidate)
            if above.calibrated and _shared_names(recorded, above):
                return with_calibration(recorded, above, candidate)
    return recorded


def choose_recorded_rig(path: Path, recorded: Rig, rig_file: Path | None) -> Rig:
    """As `choose_rig`, for files that describe their own cameras: a rig.json among them counts."""
    own = path / RIG_FILE
    return choose_rig(path, recorded, rig_file or (own if own.is_file() else None))


def rig_files_above(path: Path) -> Iterator[Path]:
    """Each rig.json in the folders above `path`, nearest first."""
    # A link to a take belongs to the folder that holds the link, so it is not resolved.
    start = path.resolve() if ".." in path.parts else path.absolute()
    return (folder / RIG_FILE for folder in start.parents if (folder / RIG_FILE).is_file())


def with_calibration(recorded: Rig, calibration: Rig, source: Path) -> Rig:
    """The recorded cameras that `calibration` covers, with its lenses and poses."""
    from phspd.storage.calibration_formats.matching import rename_to_take  # loads OpenCV

    calibration = rename_to_take(recorded, calibration)
    names = _shared_names(recorded, calibration)
    if not names:
        raise PhspdError(
            f"{source} calibrates {_listed(calibration)}, but the take has {_listed(recorded)}. "
            "Use this take's calibration, or give the cameras the same names."
        )
    cameras = tuple(_calibrated(recorded[name], calibration[name], source) for name in names)
    return Rig(cameras, recorded.fps, calibration.calibrated)


def _calibrated(recorded: Camera, measured: Camera, source: Path) -> Camera:
    if (recorded.width, recorded.height) != (measured.width, measured.height):
        raise PhspdError(
            f"{source} calibrates {recorded.name} at {measured.width}x{measured.height}, but the "
            f"take has {recorded.width}x{recorded.height}. Calibrate in the recording mode."
        )
    if measured.kind == recorded.kind == "depth":
        return replace(measured, device=recorded.device)
    # Other tools' files know lenses and poses, but not what kind of camera each is.
    return replace(
        measured,
        kind=recorded.kind,
        device=recorded.device,
        depth_unit=recorded.depth_unit,
        depth_bias=recorded.depth_bias,
    )


def _shared_names(first: Rig, second: Rig) -> list[str]:
    others = {camera.name for camera in second.cameras}
    return [camera.name for camera in first.cameras if camera.name in others]


def _listed(rig: Rig) -> str:
    return ", ".join(camera.name for camera in rig.cameras)
