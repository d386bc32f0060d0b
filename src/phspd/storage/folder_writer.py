"""Writing a take in the folder layout."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from phspd.errors import PhspdError
from phspd.files import read_json
from phspd.geometry.camera import Camera
from phspd.geometry.rig import Rig
from phspd.storage.folder_take import KEYPOINTS_FOLDER
from phspd.storage.frame_files import TIMESTAMPS_FILE, visible_names, write_timestamps
from phspd.storage.images import write_image
from phspd.storage.openpose import write_openpose
from phspd.storage.rig_checks import check_rig
from phspd.storage.rig_file import RIG_FILE, rig_to_json, write_rig
from phspd.storage.take import conform_image
from phspd.storage.take_metadata import METADATA_FILE, METADATA_VERSION, write_metadata


class FolderTakeWriter:
    """Use it in a `with` block, from any number of threads.

    The take's status is `aborted` until it is closed, so one that is cut short never passes as
    whole. Colour is stored as JPEG unless `lossless_color`; everything else as PNG. With
    `resume` it reopens an aborted take that has the same rig and metadata; stamp every frame again.
    """

    def __init__(
        self,
        path: Path,
        rig: Rig,
        metadata: Mapping[str, Any] | None = None,
        lossless_color: bool = False,
        resume: bool = False,
    ):
        self.path = path
        self.metadata = dict(metadata or {})
        if (path.is_file() or visible_names(path)) and not (resume and self._is_unfinished(rig)):
            raise PhspdError(
                f"{path} is not empty, and a take is never overwritten. Use a new folder."
            )
        check_rig(rig, path / RIG_FILE)
        self._color_suffix = ".png" if lossless_color else ".jpg"
        self._times: dict[str, dict[int, float]] = {camera.name: {} for camera in rig.cameras}
        write_metadata(path / METADATA_FILE, self.metadata | {"status": "aborted"})
        write_rig(path / RIG_FILE, rig)

    def write(
        self, camera: Camera, frame: int, image: np.ndarray, time: float | None = None
    ) -> None:
        """Store an image as `Take.read` returns it: depth in uint16 counts, colour in RGB."""
        path = self._image_path(camera, frame)
        write_image(path, conform_image(image, camera, path))
        if time is not None:
            self.stamp(camera, frame, time)

    def has(self, camera: Camera, frame: int) -> bool:
        return self._image_path(camera, frame).exists()

    def stamp(self, camera: Camera, frame: int, time: float) -> None:
        """Record a frame's time in seconds, with or without an image."""
        self._times[camera.name][int(frame)] = float(time)

    def write_keypoints(self, camera: Camera, frame: int, people: np.ndarray) -> None:
        """Store (people, 25 or 28, 3) keypoints in `KEYPOINT_NAMES` order."""
        folder = self.path / KEYPOINTS_FOLDER / camera.name
        write_openpose(folder / f"{frame:06d}_keypoints.json", people)

    def close(self, status: str = "complete") -> None:
        for name, times in self._times.items():
            if times:
                write_timestamps(self.path / name / TIMESTAMPS_FILE, times)
        write_metadata(self.path / METADATA_FILE, self.metadata | {"status": status})

    def _image_path(self, camera: Camera, frame: int) -> Path:
        suffix = self._color_suffix if camera.kind == "color" else ".png"
        return self.path / camera.name / f"{frame:06d}{suffix}"

    def _is_unfinished(self, rig: Rig) -> bool:
        aborted = {"version": METADATA_VERSION, **self.metadata, "status": "aborted"}
        expected = {METADATA_FILE: aborted, RIG_FILE: rig_to_json(rig)}
        return all(
            (self.path / name).is_file()
            and read_json(self.path / name) == json.loads(json.dumps(content))
            for name, content in expected.items()
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self.close("aborted" if error_type else self.metadata.get("status", "complete"))
