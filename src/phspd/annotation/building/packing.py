"""A take's accepted frames, gathered into the dataset's form in the polarization camera's frame."""

import struct
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace as with_fields

from phspd.annotation.building.blurring import FaceBlur
from phspd.annotation.building.settings import ColorViews
from phspd.cores import MAX_THREADS, tensor_threads
from phspd.errors import PhspdError, UnreadableFrameError
from phspd.geometry.camera import Camera, transform_points
from phspd.geometry.rig import Rig
from phspd.simulation.stage import move_parameters
from phspd.storage.dataset.encoding import EncodedFrame, encode_frame
from phspd.storage.dataset.frames import Frame, Label, RecordedImage, View
from phspd.storage.dataset.records import Pack, TakeInfo
from phspd.storage.dataset.writer import TakeWriter
from phspd.storage.events import EventFile
from phspd.storage.images import encode_image
from phspd.storage.labels import Labels
from phspd.storage.normal_maps import NormalsFolder
from phspd.storage.take import Take

_PNG, _JPEG = b"\x89PNG\r\n\x1a\n", b"\xff\xd8"
_PNG_HEADER = struct.Struct(">16xIIBB")
_PNG_FORMS = {"polarization": ([8, 0], [16, 0]), "color": ([8, 0], [8, 2])}
"""Bits, and 0 for grey or 2 for RGB."""


class Surface(NamedTuple):
    """What is known of the person in one frame. Normals are in the main camera's view."""

    masks: Mapping[str, np.ndarray | None] = {}
    normals: np.ndarray | None = None
    confidence: np.ndarray | None = None
    points: np.ndarray | None = None
    """In the rig's world."""


def fused_surfaces(folder: NormalsFolder) -> Callable[[int], Surface]:
    def surface(frame: int) -> Surface:
        if not folder.record(frame).get("inputs"):
            return Surface()
        fused = folder.read(frame)
        return Surface(fused.masks, fused.normals, fused.confidence, fused.points)

    return surface


def packed_cameras(rig: Rig, color: ColorViews) -> list[Camera]:
    """The main camera, the colour cameras from the nearest to it, and any event camera."""
    main = (rig.of_kind("polarization") or rig.of_kind("color") or rig.of_kind("depth"))[0]

    def remoteness(camera: Camera) -> tuple[bool, float]:
        is_grey = rig.sibling(camera, "event") is not None
        return is_grey, float(np.linalg.norm(camera.position - main.position))

    colors = sorted(rig.of_kind("color"), key=remoteness)
    kept = colors[: {"all": None, "nearest": 1, "none": 0}[color]]
    return list(
        dict.fromkeys([main, *rig.of_kind("polarization"), *kept, *rig.of_kind("event")[:1]])
    )


class Packer:
    def __init__(
        self,
        take: Take,
        labels: Labels,
        frame_betas: np.ndarray | None,
        surfaces: Callable[[int], Surface],
        color: ColorViews,
        blur: FaceBlur | None = None,
    ):
        """`frame_betas` is for labels whose shape was fitted afresh in each frame."""
        self._take, self._labels, self._surfaces, self._blur = take, labels, surfaces, blur
        self._cameras = packed_cameras(take.rig, color)
        self._recorded = {c.name: set(take.frames_of(c).tolist()) for c in self._cameras}
        self._betas = np.broadcast_to(
            labels.betas if frame_betas is None else frame_betas, (len(labels), len(labels.betas))
        )
        files = (take.events_file(camera) for camera in self._cameras if camera.kind == "event")
        self.problems: list[str] = []
        """One message for each damaged image, which is left out of its frame."""
        self._event_file = next((EventFile(path) for path in files if path), None)

    def write(self, dataset: Path, info: TakeInfo) -> Pack:
        rows = np.flatnonzero(self._labels.accepted)
        info = with_fields(info, body_model=self._labels.body_model)
        with TakeWriter(dataset, info, self._take_arrays()) as writer, tensor_threads() as pool:
            for start in range(0, len(rows), MAX_THREADS):
                for frame in pool.map(self._encode, rows[start : start + MAX_THREADS]):
                    writer.add(frame)
        return writer.pack

    def _take_arrays(self) -> dict[str, Any]:
        labels, T_main_world = self._labels, self._cameras[0].T_camera_world
        arrays: dict[str, Any] = {} if labels.clothing is None else {"clothing": labels.clothing}
        if labels.up is not None:
            arrays["up"] = up = T_main_world[:3, :3] @ labels.up
            if labels.floor_height is not None:
                arrays["floor_height"] = labels.floor_height + up @ T_main_world[:3, 3]
        return arrays

    def _encode(self, row: int) -> EncodedFrame:
        labels, main = self._labels, self._cameras[0]
        frame, arrays = int(labels.frame[row]), {}
        surface = self._surfaces(frame)
        if surface.points is not None:
            arrays["points"] = transform_points(main.T_camera_world, surface.points)
        views = [self._view(camera, row, surface) for camera in self._cameras]
        if (events := self._events(row)) is not None:
            arrays["events"] = events
        return encode_frame(Frame(frame, labels.time[row], views, self._label(row), arrays))

    def _label(self, row: int) -> Label:
        labels, T_main_world = self._labels, self._cameras[0].T_camera_world
        pose, transl, joints = labels.pose[row], labels.transl[row], labels.joints[row]
        if not np.array_equal(T_main_world, np.eye(4)):
            moved = move_parameters(T_main_world, pose[None], transl[None], joints[0] - transl)
            pose, transl, joints = moved[0][0], moved[1][0], transform_points(T_main_world, joints)
        return Label(self._betas[row], pose, transl, joints)

    def _view(self, camera: Camera, row: int, surface: Surface) -> View:
        main = self._cameras[0]
        view = View(camera, mask=surface.masks.get(camera.name))
        if camera is main:
            view = replace(view, normals=surface.normals, confidence=surface.confidence)
            if self._blur is not None:
                view = self._blur.without_face_normals(view, row)
        T_camera_main = np.eye(4) if camera is main else camera.T_camera_world @ main.T_world_camera
        image = self._image(camera, row) if camera.kind in ("polarization", "color") else None
        return replace(view, camera=replace(camera, T_camera_world=T_camera_main), image=image)

    def _image(self, camera: Camera, row: int) -> np.ndarray | RecordedImage | None:
        frame = int(self._labels.frame[row])
        if frame not in self._recorded[camera.name]:
            return None
        content, mirrored = b"", False
        with suppress(OSError, ValueError):  # `read` then says what is wrong
            content, mirrored = self._take.encoded_image(camera, frame) or (b"", False)
        if self._blur is None and _is_camera_png(content, camera):
            return RecordedImage(content, mirrored)
        try:
            image = self._take.read(camera, frame)
        except UnreadableFrameError as error:
            self.problems.append(str(error))
            return None
        is_jpeg = camera.kind == "color" and content.startswith(_JPEG)
        if self._blur is None:
            return RecordedImage(content, mirrored) if is_jpeg else image
        image = self._blur.image(image, camera, row)
        return RecordedImage(encode_image(image, ".jpg")) if is_jpeg else image

    def _events(self, row: int) -> np.ndarray | None:
        camera, frame = self._cameras[-1], int(self._labels.frame[row])
        if camera.kind != "event":
            return None
        try:
            if self._event_file is not None:
                span = self._take.label_times(np.array([frame, frame + 1]))
                events = self._event_file.read(*np.rint(1e6 * span).astype(int).tolist())
            elif frame in self._recorded[camera.name]:
                events = self._take.read(camera, frame)
            else:
                return None
        except PhspdError as error:
            self.problems.append(str(error))
            return None
        return events if self._blur is None else self._blur.events(events, camera, row)


def _is_camera_png(content: bytes, camera: Camera) -> bool:
    """Whether this is a whole PNG of just what the camera gives. Decoding takes 20 times longer."""
    if not content.startswith(_PNG) or len(content) < _PNG_HEADER.size:
        return False
    width, height, *form = _PNG_HEADER.unpack_from(content)
    if (height, width) != camera.image_shape or form not in _PNG_FORMS[camera.kind]:
        return False
    at, view = len(_PNG), memoryview(content)
    while at + 12 <= len(content):
        end = at + 8 + int.from_bytes(view[at : at + 4])
        if zlib.crc32(view[at + 4 : end]).to_bytes(4) != view[end : end + 4]:
            return False
        if view[at + 4 : at + 8] == b"IEND":
            return True
        at = end + 4
    return False
