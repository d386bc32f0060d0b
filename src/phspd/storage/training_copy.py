"""The 512-pixel copy of PHSPD v1 and v2 on which its authors trained."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.spatial.transform import Rotation

from phspd.errors import PhspdError, UnreadableFrameError
from phspd.geometry.camera import Camera, CameraKind
from phspd.geometry.rig import Rig
from phspd.storage import phspd_layout
from phspd.storage.dataset.frames import Frame, Label, RecordedImage, View
from phspd.storage.frame_files import FrameFiles, child
from phspd.storage.images import read_image
from phspd.storage.phspd_images import MAX_CROP_BYTES, read_jpeg_pair, read_normals
from phspd.storage.phspd_labels import PublishedLabels
from phspd.unpickling import read_pickle

SIZE = 512
LABELS_FOLDER = "polar_pose"
_VERSIONS = {"dataset1": "v1", "dataset2": "v2"}
_V2_CALIBRATIONS = {3: "intrinsic1024.pkl", 10: "intrinsic1028.pkl", 15: "intrinsic1101.pkl"}
"""By the last subject that each serves."""


Part = TypeVar("Part")


class _Crop(NamedTuple):
    calibration_key: str
    left: int
    top: int
    side: int


_CROPS = {
    ("v1", "polar"): _Crop("param_p", 200, 50, 874),
    ("v1", "color"): _Crop("param_c2", 400, 200, 880),
    ("v2", "polar"): _Crop("polar", 200, 100, 900),
    ("v2", "color"): _Crop("azure_kinect_0_color", 500, 200, 1100),
}


def training_copies(path: Path) -> dict[str, Path]:
    """By version, the copies in `path`, or `path` itself if it is one."""
    if child(path, LABELS_FOLDER).is_dir():
        is_second = any(child(path, name).exists() for name in _V2_CALIBRATIONS.values())
        return {_VERSIONS.get(path.name.lower(), "v2" if is_second else "v1"): path}
    folders = {version: child(path, name) for name, version in _VERSIONS.items()}
    return {version: f for version, f in folders.items() if child(f, LABELS_FOLDER).is_dir()}


class TrainingSequence:
    """A damaged file costs its frame that part, and is listed in `problems`."""

    def __init__(self, root: Path, name: str, version: str):
        self._root, self._name, self._version = root, name, version
        self._series: dict[tuple[str, str], FrameFiles] = {}
        self.problems: list[str] = []
        self._polar = self._camera("polar", "polarization")

    def labels(self) -> PublishedLabels:
        rows = {}
        for frame, path in self._files("polar_pose", "pose_").items():
            try:
                rows[frame] = _read_label(path)
            except PhspdError as error:
                self.problems.append(str(error))
        columns = (np.array([label[place] for label in rows.values()]) for place in range(4))
        return PublishedLabels(np.fromiter(rows, np.int64), *columns)

    def frames(self, labels: PublishedLabels, with_color: bool) -> Iterator[Frame]:
        for frame, *values in zip(
            labels.frame.tolist(), labels.betas, labels.pose, labels.transl, labels.joints,
            strict=True,
        ):  # fmt: skip
            label = Label(*values)
            image = self._read("polar_images", phspd_layout.POLAR_PREFIXES[0], frame, _read_pair)
            views = [self._view("polar", self._polar, image, frame)]
            if with_color and (camera := self._color_camera(frame, label)) is not None:
                picture = self._read("color_images", "color_", frame, _read_color)
                views.append(self._view("color", camera, picture, frame))
            yield Frame(frame, frame / Rig.fps, views, label)

    def _view(
        self, owner: str, camera: Camera, image: np.ndarray | RecordedImage | None, frame: int
    ) -> View:
        mask = self._read(f"{owner}_mask", "mask_", frame, _read_mask)
        normals = self._read(f"{owner}_normal", "normal_", frame, _read_normals)
        return View(camera, image, mask, normals)

    def _color_camera(self, frame: int, label: Label) -> Camera | None:
        """The copy has no extrinsics for v2, but it has the same joints in both cameras' frames."""
        twin = self._read("color_pose", "pose_", frame, _read_label)
        if twin is None:
            return None
        here, there = label.joints.astype(float), twin.joints.astype(float)
        turn = Rotation.align_vectors(there - there.mean(axis=0), here - here.mean(axis=0))[0]
        T_color_polar = np.eye(4)
        T_color_polar[:3, :3] = turn.as_matrix()
        T_color_polar[:3, 3] = there.mean(axis=0) - turn.apply(here.mean(axis=0))
        return replace(self._color, T_camera_world=T_color_polar)

    @cached_property
    def _color(self) -> Camera:
        return self._camera("color", "color")

    def _camera(self, owner: str, kind: CameraKind) -> Camera:
        key, left, top, side = _CROPS[self._version, owner]
        path = self._calibration_file()
        try:
            fx, fy, cx, cy = np.asarray(read_pickle(path)[key], float).ravel()[:4]
        except (LookupError, TypeError, ValueError) as error:
            raise PhspdError(f"{path} has no lens '{key}'. Use the file as released.") from error
        K = np.array([[fx, 0, cx - left], [0, fy, cy - top], [0, 0, 1]])
        K[:2] *= SIZE / side
        return Camera(owner, kind, owner, SIZE, SIZE, K)

    def _calibration_file(self) -> Path:
        subject = str(phspd_layout.describe_sequence(self._name).get("subject", ""))
        if self._version == "v1" and (path := phspd_layout.calibration_file(self._root, subject)):
            return path
        for last, name in _V2_CALIBRATIONS.items():
            if subject and int(subject.removeprefix("subject")) <= last:
                return child(self._root, name)
        raise PhspdError(
            f"'{self._name}' in {self._root} is not named for a subject of PHSPD, so its "
            "calibration is unknown. Name it as released, like subject01_group1_time1."
        )

    def _files(self, folder: str, prefix: str) -> FrameFiles:
        if (folder, prefix) not in self._series:
            path = child(child(self._root, folder), self._name)
            self._series[folder, prefix] = FrameFiles(path, (".pkl", ".png", ".jpg"), prefix)
        return self._series[folder, prefix]

    def _read(
        self, folder: str, prefix: str, frame: int, read: Callable[[Path], Part]
    ) -> Part | None:
        try:
            path = self._files(folder, prefix).get(frame)
            return None if path is None else read(path)
        except PhspdError as error:
            self.problems.append(str(error))
            return None


def _read_label(path: Path) -> Label:
    try:
        betas, pose, transl, joints, _ = read_pickle(path, max_bytes=MAX_CROP_BYTES)
        return Label(np.reshape(betas, 10), pose, transl, joints).checked()
    except (TypeError, ValueError) as error:
        raise UnreadableFrameError(f"{path} is not SMPL parameters. Get a fresh copy.") from error


def _read_pair(path: Path) -> np.ndarray:
    channels = read_jpeg_pair(path)
    _require_size(path, channels.shape[1:])
    return channels


def _read_color(path: Path) -> RecordedImage:
    _require_size(path, read_image(path).shape[:2])
    return RecordedImage(path.read_bytes())


def _read_mask(path: Path) -> np.ndarray:
    mask = read_image(path)
    _require_size(path, mask.shape)
    return mask > 0


def _read_normals(path: Path) -> np.ndarray:
    return read_normals(path, (SIZE, SIZE))


def _require_size(path: Path, shape: tuple[int, ...]) -> None:
    if shape != (SIZE, SIZE):
        raise UnreadableFrameError(f"{path} is not {SIZE} pixels square. Use it as released.")
