"""Opening a take in any layout."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from phspd.errors import PhspdError
from phspd.files import require_exists
from phspd.geometry.rig import Rig
from phspd.storage.azure_take import AzureTake, is_azure_take
from phspd.storage.finding import find_takes, is_folder_take, is_recording
from phspd.storage.folder_take import FolderTake, has_camera_folder, rig_from_folders
from phspd.storage.folders import what_it_is
from phspd.storage.frame_files import child
from phspd.storage.phspd_layout import is_phspd_root
from phspd.storage.phspd_take import PhspdTake
from phspd.storage.rig_file import RIG_FILE, read_rig
from phspd.storage.rig_lookup import AS_RECORDED, choose_rig, rig_files_above
from phspd.storage.take import Take, choose_name
from phspd.storage.take_metadata import METADATA_FILE


def open_take(
    path: Path | str,
    name: str | None = None,
    rig: Path | None = None,
    devices: Iterable[str] | None = None,
) -> Take:
    """Open a take in place. Images are read only when asked for.

    `name` picks one in a PHSPD root or a folder of takes, `rig` is a calibration file to use in
    place of the take's own, and `devices` keeps only some of the rig.
    """
    path = Path(path)
    require_exists(path)
    take = _open_layout(path, name, rig)
    if devices is not None:
        take.rig = take.rig.only_devices(devices)
    return take


def _open_layout(path: Path, name: str | None, rig_file: Path | None) -> Take:
    """Each layout has a branch here."""
    if is_phspd_root(path):
        return PhspdTake(path, name, rig_file)
    if is_recording(path):
        from phspd.storage.recording_take import RecordingTake

        return RecordingTake(path, rig_file)
    if path.suffix.lower() == ".aedat4":
        from phspd.storage.event_take import EventTake

        return EventTake(path, rig_file)
    if is_azure_take(path):
        return AzureTake(path, rig_file)
    if is_folder_take(path):
        return FolderTake(path, _folder_rig(path, rig_file))
    if path.is_dir():
        return _open_named(path, name, rig_file)
    raise PhspdError(f"{path} is not a take. Give a take's folder, a PHSPD root or a recording.")


def _open_named(folder: Path, name: str | None, rig_file: Path | None) -> Take:
    """The take called `name` in a folder of takes."""
    found = find_takes(folder)
    if not found and not child(folder, METADATA_FILE).exists() and (other := what_it_is(folder)):
        raise PhspdError(f"{folder} is not a take.{other}")
    if not found:
        raise PhspdError(
            f"{folder} is not a take: it has no folder of numbered images for any camera. "
            f"Name each camera's folder as in {RIG_FILE}."
        )
    chosen = found[choose_name(folder, [take.key for take in found], name)]
    return _open_layout(chosen.path, chosen.name, rig_file)


def _folder_rig(path: Path, rig_file: Path | None) -> Rig:
    own = child(path, RIG_FILE)
    if rig_file is AS_RECORDED:
        return read_rig(own) if own.is_file() else rig_from_folders(path)
    if rig_file is not None:
        with suppress(PhspdError):  # --rig is also the remedy for a broken rig.json
            return choose_rig(path, read_rig(own), rig_file)
        given = read_rig(rig_file)
        # With no folder in common, this fails and says which cameras each side has.
        return (
            given
            if has_camera_folder(path, given)
            else choose_rig(path, rig_from_folders(path), rig_file)
        )
    if own.is_file():
        rig = read_rig(own)
        if not has_camera_folder(path, rig):
            raise PhspdError(
                f"{path} has no folder for any camera in its {RIG_FILE}, such as "
                f"'{rig.cameras[0].name}'. Give each folder its camera's name."
            )
        return choose_rig(path, rig, None)
    for candidate in rig_files_above(path):
        if has_camera_folder(path, above := read_rig(candidate)):
            return choose_rig(candidate.parent, above, None)
    return rig_from_folders(path)
