"""The JSON in a dataset: a record for each frame, a description of each take and of the whole."""

import hashlib
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from msgspec import Struct

from phspd.errors import PhspdError
from phspd.files import read_typed_json
from phspd.geometry.camera import Camera, CameraKind
from phspd.storage.dataset.layout import DATASET_FILE, DATASET_VERSION
from phspd.storage.folders import what_it_is
from phspd.storage.normal_maps import Box

Stored = TypeVar("Stored", bound=Struct)


class ViewRecord(Struct):
    name: str
    kind: CameraKind
    device: str
    width: int
    height: int
    K: list[list[float]]
    distortion: list[float]
    T_camera_world: list[list[float]]
    box: Box | None
    """Around the mask and the normals, which are stored cropped to it."""

    @classmethod
    def of(cls, camera: Camera, box: Box | None) -> "ViewRecord":
        size = int(camera.width), int(camera.height)
        lens = camera.K.tolist(), camera.distortion.tolist()
        pose = camera.T_camera_world.tolist()
        return cls(camera.name, camera.kind, camera.device, *size, *lens, pose, box)

    def camera(self) -> Camera:
        arrays = np.array(self.K), np.array(self.distortion), np.array(self.T_camera_world)
        return Camera(self.name, self.kind, self.device, self.width, self.height, *arrays)


class FrameRecord(Struct):
    frame: int
    time: float
    label: dict[str, list[Any]] | None
    views: list[ViewRecord]
    members: dict[str, tuple[int, int]]
    """Each member's offset in the tar and its size, by what follows the frame in its name."""


class TakeInfo(Struct, frozen=True):
    name: str
    """Unique in the dataset."""
    subject: str
    source: str = ""
    """Which recording campaign, such as PHSPD's v1 or v2. Each numbers its own subjects."""
    group: str = ""
    action: str = ""
    gender: str = ""
    body_model: str = ""
    """As in `Labels`."""
    raw_frames: int | None = None
    """How many frames were recorded, packed or not, where that is known."""
    faces_blurred: bool = False
    details: dict[str, Any] = {}


class PackedFile(Struct, frozen=True):
    size: int
    sha256: str


class Pack(Struct, frozen=True):
    """One take, as packed."""

    version: int
    info: TakeInfo
    frames: int
    folder: str
    """Below `takes`. It is named for its content, so a reader never meets a half-replaced take."""
    fingerprint: str
    files: dict[str, PackedFile]


class About(Struct, frozen=True, forbid_unknown_fields=True):
    """What the data card and the Croissant metadata say."""

    name: str = "Human shape from polarization"
    description: str = "Polarization images of people, with SMPL labels and surface normals."
    creator: str = "Not stated"
    license: str = "Not stated: all rights reserved"
    url: str = ""
    citation: str = ""
    labels: str = "The labels were fitted by a model; they are not motion capture."


class Manifest(Struct, frozen=True):
    """dataset.json"""

    version: int
    fingerprint: str
    revision: int
    """Goes up by one each time the content changes."""
    date: str
    made_with: str
    about: About
    settings: dict[str, Any]
    takes: list[Pack]


def read_record(path: Path, kind: type[Stored]) -> Stored:
    return read_typed_json(path, kind, DATASET_VERSION, "Restore it, or build again.")


def read_manifest(dataset: Path) -> Manifest:
    if not (dataset / DATASET_FILE).is_file():
        raise PhspdError(
            f"{dataset} is not a finished dataset: it has no {DATASET_FILE}. Give the folder that "
            f"`phspd build` wrote, or run an interrupted build again.{what_it_is(dataset)}"
        )
    return read_record(dataset / DATASET_FILE, Manifest)


def record_bytes(record: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record)) + b"\n"


def digest_of(*values: object) -> str:
    """Of plain data and records, whatever the order of their keys."""
    return hashlib.sha256(msgspec.json.encode(values, order="sorted")).hexdigest()
