"""Opening whatever shows the board, with the lenses that are known."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from phspd.calibration.optics import with_lens
from phspd.calibration.videos import VideoTake, find_videos
from phspd.errors import PhspdError
from phspd.geometry.rig import Rig
from phspd.storage.calibration_formats.matching import match_cameras
from phspd.storage.folder_take import image_folders
from phspd.storage.opening import open_take
from phspd.storage.phspd_layout import is_phspd_root
from phspd.storage.rig_file import read_rig
from phspd.storage.rig_lookup import AS_RECORDED
from phspd.storage.take import Take


def open_footage(
    path: Path | str, name: str | None = None, devices: Iterable[str] | None = None
) -> Take:
    """A take, or a folder with a video or a folder of images for each camera."""
    path = Path(path)
    videos = find_videos(path)
    # A take may have a stray video among its folders of images.
    if len(image_folders(path)) >= len(videos) or any(map(_is_kinect_recording, videos.values())):
        # An earlier day's calibration may lack a camera, or have it in another mode.
        take = open_take(path, name, None if is_phspd_root(path) else AS_RECORDED)
    else:
        take = VideoTake(path, videos)
    if not take.rig.cameras:
        raise PhspdError(
            f"{path} holds no cameras. Give a recording, or a folder with one video, or one "
            "folder of numbered images, for each camera."
        )
    if devices is not None:
        take.rig = take.rig.only_devices(devices)
    return take


def with_intrinsics(rig: Rig, path: Path) -> tuple[Rig, set[str]]:
    """`rig` with the lenses in a calibration file, and the names of the cameras that got one."""
    given = read_rig(path, lenses_only=True)
    lenses = {name: c for name, c in match_cameras(rig, given).items() if c.has_intrinsics}
    if not lenses:
        raise PhspdError(
            f"{path} has no lens for any of {', '.join(c.name for c in rig.cameras)}; it names "
            f"{', '.join(c.name for c in given.cameras)}. Give the cameras the same names."
        )
    for name, lens in lenses.items():
        if (lens.width, lens.height) != (rig[name].width, rig[name].height):
            raise PhspdError(
                f"{path} has the lens of {name} at {lens.width}x{lens.height}, but its images are "
                f"{rig[name].width}x{rig[name].height}. Leave out --intrinsics to find it afresh."
            )
    cameras = tuple(with_lens(c, lenses[c.name]) if c.name in lenses else c for c in rig.cameras)
    return replace(rig, cameras=cameras), set(lenses)


def _is_kinect_recording(video: Path) -> bool:
    """k4arecorder's files are takes in their own right, and name their tracks near the start."""
    if video.suffix.lower() != ".mkv":
        return False
    with video.open("rb") as file:
        return b"K4A_" in file.read(1 << 16)
