"""One sequence of the released PHSPD v1 dataset, read in place."""

from pathlib import Path

import numpy as np

from phspd.errors import PhspdError
from phspd.geometry.camera import Camera
from phspd.geometry.rig import Rig
from phspd.polarization.mosaic import join_mosaic
from phspd.storage import phspd_layout as layout
from phspd.storage.frame_files import FrameFiles, child
from phspd.storage.images import IMAGE_SUFFIXES, read_image
from phspd.storage.phspd_images import read_jpeg_pair, read_mask, read_normals, read_segmentation
from phspd.storage.phspd_labels import PublishedLabels, read_published_labels
from phspd.storage.phspd_rig import read_phspd_rig
from phspd.storage.rig_file import read_rig
from phspd.storage.rig_lookup import choose_rig
from phspd.storage.take import Take, choose_name, conform_image

KINECT_FRAME_S = 1 / 30


class PhspdTake(Take):
    """Kinect images are stored mirrored; everything here is for the unmirrored image."""

    def __init__(self, root: Path, name: str | None = None, rig_file: Path | None = None):
        names = layout.sequence_names(root)
        if not names:
            raise PhspdError(
                f"{root} has no sequence in depth/view1. Unpack the dataset's depth archives there."
            )
        name = names[choose_name(root, names, name)]
        super().__init__(root, name, _rig(root, name, rig_file), layout.describe_sequence(name))
        self.kinect_lag_s = KINECT_FRAME_S / 2
        """Each Kinect gave its latest frame at the trigger, which on average was this old."""
        self._image_series: dict[str, list[FrameFiles]] = {}
        self._series: dict[tuple[Path, str], FrameFiles] = {}

    def frames_of(self, camera: Camera) -> np.ndarray:
        return np.array(sorted({f for files in self._images(camera) for f in files}), np.int64)

    def read(self, camera: Camera, frame: int) -> np.ndarray:
        paths = [files.require(frame) for files in self._images(camera)]
        if camera.kind == "polarization":
            return conform_image(join_mosaic(read_jpeg_pair(*paths)), camera, paths[0])
        import cv2

        return cv2.flip(conform_image(read_image(paths[0]), camera, paths[0]), 1)

    def encoded_image(self, camera: Camera, frame: int) -> tuple[bytes, bool] | None:
        if camera.kind == "polarization":
            return None
        return self._images(camera)[0].require(frame).read_bytes(), True

    def timestamps(self, camera: Camera) -> dict[int, float]:
        return {}

    def assumed_lag(self, camera: Camera) -> float:
        return 0.0 if camera.kind == "polarization" else self.kinect_lag_s

    def published_labels(self) -> PublishedLabels | None:
        """The authors' labels, in the polarization camera's frame; None if the root has none."""
        folder = child(child(self.path, layout.LABELS_FOLDER), self.name)
        return read_published_labels(folder) if folder.is_dir() else None

    def published_mask(self, camera: Camera, frame: int) -> np.ndarray | None:
        """(height, width) booleans, True on the person; None where none was published."""
        shape = camera.height, camera.width
        if camera.kind == "depth":
            folder = layout.view_folder(self.path, "depth_segmentation", _view(camera))
            path = self._files(folder, "seg_depth_", (".mat",)).get(frame)
            return None if path is None else read_segmentation(path, shape)
        owner = "polar" if camera.kind == "polarization" else f"color{_view(camera)}"
        folder = child(child(self.path, "mask"), f"{owner}_mask")
        path = self._files(folder, "mask_", (".pkl",)).get(frame)
        return None if path is None else read_mask(path, shape)

    def published_normals(self, camera: Camera, frame: int) -> np.ndarray | None:
        """(height, width, 3) outward normals for the polarization camera; zero is no data."""
        if camera.kind != "polarization":
            return None
        path = self._files(child(self.path, "polar_normal"), "normal_", (".pkl",)).get(frame)
        return None if path is None else read_normals(path, (camera.height, camera.width))

    def _images(self, camera: Camera) -> list[FrameFiles]:
        if camera.name not in self._image_series:
            self._image_series[camera.name] = self._list_images(camera)
        return self._image_series[camera.name]

    def _list_images(self, camera: Camera) -> list[FrameFiles]:
        if camera.kind == "polarization":
            folder = child(self.path, layout.POLAR_FOLDER)
            return [self._files(folder, prefix, IMAGE_SUFFIXES) for prefix in layout.POLAR_PREFIXES]
        folder = layout.view_folder(self.path, camera.kind, _view(camera))
        return [self._files(folder, f"{camera.kind}_", IMAGE_SUFFIXES)]

    def _files(self, parent: Path, prefix: str, suffixes: tuple[str, ...]) -> FrameFiles:
        if (parent, prefix) not in self._series:
            self._series[parent, prefix] = FrameFiles(child(parent, self.name), suffixes, prefix)
        return self._series[parent, prefix]


def _view(camera: Camera) -> int:
    number = camera.device.removeprefix("kinect")
    if not number.isdecimal():
        raise PhspdError(
            f"A PHSPD root has no device '{camera.device}'. In the rig, call them polar, kinect1, "
            "kinect2 and kinect3."
        )
    return int(number)


def _rig(root: Path, sequence: str, rig_file: Path | None) -> Rig:
    path = layout.calibration_file(root, sequence)
    if path is not None and path.is_file():
        return choose_rig(root, read_phspd_rig(path), rig_file)
    if rig_file is not None:
        return read_rig(rig_file)
    if path is None:
        raise PhspdError(
            f"'{sequence}' in {root} does not start with subjectNN, so its calibration is unknown. "
            f"Pass one with --rig, such as {layout.CALIBRATION_FILES[0]}."
        )
    raise PhspdError(
        f"{root} has no {path.name}, which calibrates {sequence}. Copy it there from the "
        "dataset's code release, or pass it with --rig."
    )
