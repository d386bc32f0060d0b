"""Keypoints from OpenPose itself, through the `pyopenpose` module of its cmake build."""

import hashlib
import importlib
import os
from pathlib import Path
from types import ModuleType
from typing import Any

import cv2
import numpy as np

from phspd.annotation.keypoints.files import ImageKeypoints
from phspd.errors import PhspdError, UnreadableFrameError, manual_page
from phspd.geometry.camera import Camera
from phspd.storage.openpose import no_people, read_openpose, to_keypoint_order, write_openpose
from phspd.storage.take import Take

MODELS_VARIABLE = "OPENPOSE_MODELS"
WEIGHTS = Path("pose/body_25/pose_iter_584000.caffemodel")
WEIGHTS_MD5 = "78287b57cf85fa89c03f1393d368e5b7"


class LiveKeypoints(ImageKeypoints):
    """Runs BODY_25 on the colour images, and keeps what it finds under `cache`.

    OpenPose starts at the first image that is not in the cache. `close` stops it.
    """

    def __init__(self, take: Take, cache: Path, models: Path | None = None):
        cameras = [camera for camera in take.rig.of_kind("color") if len(take.frames_of(camera))]
        if not cameras:
            raise PhspdError(
                f"{take.path} has no colour images for OpenPose. Use --keypoints depth."
            )
        super().__init__(take, cameras)
        self._frames = {camera.name: set(take.frames_of(camera).tolist()) for camera in cameras}
        self._cache = cache
        self._models = models
        self._openpose: _OpenPose | None = None

    def people_in(self, camera: Camera, frame: int) -> np.ndarray:
        if frame not in self._frames[camera.name]:
            return no_people()
        try:
            image = self.take.read(camera, frame)
        except UnreadableFrameError as error:
            return self._lose_view(error)
        # Named after the image, so that a cache that served another take cannot mislead.
        digest = hashlib.sha1(image.tobytes(), usedforsecurity=False).hexdigest()[:12]
        path = self._cache / camera.name / f"{digest}_{frame:06d}_keypoints.json"
        try:
            return read_openpose(path, "BODY_25")
        except UnreadableFrameError:
            self._openpose = self._openpose or _OpenPose(self._models)
            write_openpose(path, self._openpose.find_people(image))
        # Read back, so that a rerun starts from the very same rounded numbers.
        return read_openpose(path, "BODY_25")

    def close(self) -> None:
        if self._openpose is not None:
            self._openpose.stop()
            self._openpose = None


class _OpenPose:
    def __init__(self, models: Path | None):
        self._module = _import_pyopenpose()
        settings = {"model_folder": f"{_checked_models(models)}{os.sep}", "model_pose": "BODY_25"}
        self._wrapper = self._module.WrapperPython()
        self._call(self._wrapper.configure, {**settings, "render_pose": 0})
        self._call(self._wrapper.start)

    def find_people(self, image: np.ndarray) -> np.ndarray:
        # OpenPose borrows this memory, and takes it for packed BGR whatever it is.
        bgr = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR if image.ndim == 2 else cv2.COLOR_RGB2BGR)
        datum = self._module.Datum()
        datum.cvInputData = bgr
        # Releases before 1.7 take a plain list.
        batch = getattr(self._module, "VectorDatum", list)([datum])
        if not self._call(self._wrapper.emplaceAndPop, batch):
            raise PhspdError("OpenPose stopped while running. Its own output above says why.")
        # Nobody is None, or in older releases an array with no axes.
        if np.ndim(datum.poseKeypoints) != 3:
            return no_people()
        return to_keypoint_order(np.array(datum.poseKeypoints), "BODY_25")

    def stop(self) -> None:
        self._wrapper.stop()

    @staticmethod
    def _call(function: Any, *arguments: object) -> Any:
        try:
            return function(*arguments)
        except RuntimeError as error:
            raise PhspdError(
                f"OpenPose failed: {str(error).strip()} Check its build with its own examples, "
                "or use --keypoints depth."
            ) from error


def _import_pyopenpose() -> ModuleType:
    failures = []
    for name in ("openpose.pyopenpose", "pyopenpose"):  # as built on Linux, and on Windows
        try:
            return importlib.import_module(name)
        except ImportError as error:
            failures.append(str(error))
    raise PhspdError(
        f"OpenPose cannot be imported ({'; '.join(failures)}). Build it with cmake "
        "-DBUILD_PYTHON=ON and put its build/python on PYTHONPATH, as "
        f"{manual_page('keypoints.md')} shows, or use --keypoints depth."
    )


def _checked_models(models: Path | None) -> Path:
    folder = models or Path(os.environ.get(MODELS_VARIABLE, "models"))
    if not (folder / WEIGHTS).is_file():
        raise PhspdError(
            f"{folder / WEIGHTS} does not exist. Set {MODELS_VARIABLE} to OpenPose's models folder."
        )
    # With weights that were cut short, OpenPose runs and finds nobody.
    with (folder / WEIGHTS).open("rb") as file:
        digest = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    if digest != WEIGHTS_MD5:
        raise PhspdError(
            f"{folder / WEIGHTS} is not the BODY_25 weights, or was cut short. "
            f"Download it again; its MD5 is {WEIGHTS_MD5}."
        )
    return folder
