"""One recording of a rig, whatever its layout on disk."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from difflib import get_close_matches
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from phspd.errors import PhspdError, UnreadableFrameError
from phspd.geometry.camera import Camera
from phspd.geometry.rig import Rig
from phspd.storage.openpose import KeypointLayout, detect_layout, no_people, read_openpose
from phspd.text import folded

MAX_VIEW_OFFSET_S = 1.0
"""Views of one frame that are always further apart than this were timed by different clocks."""


class Gap(NamedTuple):
    camera: str
    frames: range
    reason: str


class Take(ABC):
    """Open one with `phspd.storage.opening.open_take`. Reading is safe from several threads."""

    def __init__(self, path: Path, name: str, rig: Rig, metadata: dict[str, Any] | None = None):
        self.path = path
        self.name = name
        self.rig = rig
        self.metadata = metadata or {}
        """Any of: subject, group, repetition, notes, and status (complete, aborted, replaced)."""
        self._whole_rig = rig  # choosing devices must not change when a label holds
        self._keypoint_layouts: dict[str, KeypointLayout] = {}

    @abstractmethod
    def frames_of(self, camera: Camera) -> np.ndarray:
        """The sorted numbers of the frames that this camera has."""

    @abstractmethod
    def read(self, camera: Camera, frame: int) -> np.ndarray:
        """The image as stored, unmirrored.

        Depth and infrared are (H, W) counts; colour is (H, W, 3) RGB or (H, W) grey; polarization
        is a (2H, 2W) mosaic. Raises `UnreadableFrameError`, naming the file.
        """

    @abstractmethod
    def timestamps(self, camera: Camera) -> dict[int, float]:
        """Recorded seconds by frame, on the take's one clock; empty where none were recorded."""

    def image_file(self, camera: Camera, frame: int) -> Path | None:
        """A file that holds exactly what `read` gives, in layouts that have one."""
        return None

    def encoded_image(self, camera: Camera, frame: int) -> tuple[bytes, bool] | None:
        """The image file behind a frame that the camera has, and whether it is stored mirrored."""
        path = self.image_file(camera, frame)
        return None if path is None else (path.read_bytes(), False)

    def keypoint_files(self, camera: Camera) -> Mapping[int, Path]:
        """OpenPose files by frame."""
        return {}

    def events_file(self, camera: Camera) -> Path | None:
        """An event camera's AEDAT4 stream, where it is a file of its own."""
        return None

    def gaps(self) -> list[Gap]:
        """Each run of frames that a camera lacks and why, where the recorder says."""
        return []

    def assumed_lag(self, camera: Camera) -> float:
        """Seconds by which a frame with no timestamp precedes the label's time."""
        return 0.0

    @cached_property
    def frames(self) -> np.ndarray:
        """The sorted numbers of the frames that any camera has."""
        each = [self.frames_of(camera) for camera in self.rig.cameras]
        return np.unique(np.concatenate([np.zeros(0, np.int64), *each])).astype(np.int64)

    def require_calibration(self) -> None:
        if not self.rig.calibrated:
            raise PhspdError(
                f"{self.path} has no calibration. Pass one with --rig, put a rig.json in a folder "
                "above the take, or make one with `phspd calibrate`."
            )

    def keypoint_layout(self, camera: Camera) -> KeypointLayout:
        """The order of the points in this camera's OpenPose files, judged from many of them."""
        if camera.name not in self._keypoint_layouts:
            self._keypoint_layouts[camera.name] = detect_layout(self.keypoint_files(camera))
        return self._keypoint_layouts[camera.name]

    def keypoints(self, camera: Camera, frame: int) -> np.ndarray:
        """(people, 28, 3) x, y and confidence in `KEYPOINT_NAMES` order; nobody without a file.

        A damaged file raises `UnreadableFrameError`.
        """
        path = self.keypoint_files(camera).get(frame)
        return no_people() if path is None else read_openpose(path, self.keypoint_layout(camera))

    def depth(self, camera: Camera, frame: int) -> np.ndarray:
        """(H, W) float32 z-depth in metres with the camera's bias removed; 0 is no reading."""
        counts = self.read(camera, frame)
        metres = counts * np.float32(camera.depth_unit)
        if camera.depth_bias:
            metres -= np.float32(camera.depth_bias) * (counts > 0)
        return metres

    def label_times(self, frames: np.ndarray) -> np.ndarray:
        """The polarization camera's time, else the depth cameras' mean, else the frame rate's."""
        known, times = self._recorded_label_times
        if not len(known):
            return frames / self.rig.fps
        beyond = frames - frames.clip(known[0], known[-1])
        return np.interp(frames, known, times) + beyond / self.rig.fps

    def view_times(self, camera: Camera, frames: np.ndarray) -> np.ndarray:
        """When this camera saw each frame, on the clock of `label_times`."""
        recorded, labelled = self._recorded(camera, frames), self.label_times(frames)
        apart = np.abs(recorded - labelled)[np.isfinite(recorded)]
        if len(apart) and apart.min() > max(MAX_VIEW_OFFSET_S, 2 / self.rig.fps):
            raise PhspdError(
                f"In {self.path}, the timestamps of {camera.name} are {np.median(apart):.1f} s "
                "from the same frames' other views. Put all on one clock, or remove them."
            )
        return np.where(np.isfinite(recorded), recorded, labelled - self.assumed_lag(camera))

    @cached_property
    def _recorded_label_times(self) -> tuple[np.ndarray, np.ndarray]:
        """The frames that have a recorded time, and those times."""
        frames, times = np.zeros(0, np.int64), np.zeros(0)
        for kind in ("polarization", "depth", "color"):  # earlier kinds win
            stamps = [self.timestamps(camera) for camera in self._whole_rig.of_kind(kind)]
            own, rows = np.unique(np.fromiter(chain(*stamps), np.int64), return_inverse=True)
            totals = np.bincount(rows, np.fromiter(chain(*(s.values() for s in stamps)), float))
            frames, times = np.append(frames, own), np.append(times, totals / np.bincount(rows))
        frames, first = np.unique(frames, return_index=True)
        return frames, times[first]

    def _recorded(self, camera: Camera, frames: np.ndarray) -> np.ndarray:
        stamps = self.timestamps(camera)
        return np.array([stamps.get(frame, np.nan) for frame in frames.tolist()], dtype=float)


def choose_name(folder: Path, names: list[str], wanted: str | None) -> int:
    """Which of the takes in `folder` is `wanted`. A lone take needs no name."""
    for spell in (str, folded):
        found = [
            i for i, name in enumerate(names) if wanted is None or spell(name) == spell(wanted)
        ]
        if len(found) == 1:
            return found[0]
    problem = f"holds {len(names)} takes" if wanted is None else f"has no take '{wanted}'"
    examples = ", ".join(get_close_matches(wanted or "", names, n=5) or names[:5])
    raise PhspdError(f"{folder} {problem}. Choose one with --take, such as: {examples}.")


def conform_image(image: np.ndarray, camera: Camera, source: object) -> np.ndarray:
    """`image` as `Take.read` promises it, or an error that says how `source` differs."""
    if image.shape[:2] != camera.image_shape:
        rows, columns = camera.image_shape
        raise UnreadableFrameError(
            f"{source} is {image.shape[1]}x{image.shape[0]}, but {camera.name} takes "
            f"{columns}x{rows} images. Use the images as recorded, or the rig made for them."
        )
    if image.ndim == 3 and camera.kind != "color":
        if (image != image[..., :1]).any():
            raise UnreadableFrameError(
                f"{source} is in colour, but {camera.name} is a {camera.kind} camera with one "
                "channel. Save the raw image, not a picture of it."
            )
        image = np.ascontiguousarray(image[..., 0])
    allowed = ("uint16",) if camera.kind == "depth" else ("uint8", "uint16")
    if image.dtype.name not in allowed:
        raise UnreadableFrameError(
            f"{source} holds {8 * image.itemsize}-bit values ({image.dtype}), but {camera.name} "
            f"needs {' or '.join(allowed)}. Save the raw counts as a 16-bit PNG."
        )
    if camera.kind == "color" and image.dtype == np.uint16:
        return (image >> 8).astype(np.uint8)
    return image
