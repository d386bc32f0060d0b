"""One frame of a dataset. Each part is read and decoded when it is first asked for."""

import gzip
import io
import zlib
from functools import cached_property
from pathlib import Path
from typing import IO, cast

import msgspec
import numpy as np

from phspd.errors import PhspdError
from phspd.geometry.camera import Camera
from phspd.polarization.demosaic import demosaic
from phspd.polarization.mosaic import white_level
from phspd.storage.arrays import read_array
from phspd.storage.dataset.encoding import roles
from phspd.storage.dataset.frames import Label, View, crop_view
from phspd.storage.dataset.records import FrameRecord, TakeInfo, ViewRecord
from phspd.storage.images import decode_image
from phspd.storage.normal_maps import Box, box_slices, decode_normals

MAX_MEMBER_BYTES = 1 << 30
_RECORD = msgspec.json.Decoder(FrameRecord)


class Sample:
    def __init__(self, take: TakeInfo, tar: Path, offset: int, size: int):
        self.take, self._members = take, _Members(tar, offset, size)
        self._record = self._members.record
        self.frame, self.time = self._record.frame, self._record.time

    @property
    def label(self) -> Label | None:
        if (stored := self._record.label) is None:
            return None
        return Label(*(np.array(stored[name], np.float32) for name in Label._fields))

    @cached_property
    def views(self) -> list["StoredView"]:
        records = self._record.views
        names = roles([record.kind for record in records])
        return [StoredView(self._members, *pair) for pair in zip(names, records, strict=True)]

    @property
    def main(self) -> "StoredView":
        """The view in whose frame the label is: the polarization camera's, if the rig had one."""
        return self.views[0]

    @property
    def polarization(self) -> "StoredView | None":
        return next((view for view in self.views if view.role == "polarization"), None)

    @property
    def color(self) -> "StoredView | None":
        """The colour view nearest the polarization camera."""
        return next((view for view in self.views if view.role == "color"), None)

    @property
    def points(self) -> np.ndarray | None:
        """(N, 3) on the person's surface, clothes included."""
        return self.array("points")

    @property
    def events(self) -> np.ndarray | None:
        """The `EVENT`s from this frame to the next, in the camera of the view called `event`."""
        return self.array("events")

    def array(self, name: str) -> np.ndarray | None:
        return self._members.array(name)


class _Members:
    """A frame's files in its take's tar; None for one that it lacks."""

    def __init__(self, tar: Path, offset: int, size: int):
        self._tar = tar
        try:
            self.record = _RECORD.decode(self._read(offset, size))
        except msgspec.DecodeError as error:
            raise self._damaged(error) from error

    def array(self, name: str) -> np.ndarray | None:
        packed = self._member(f"{name}.npy.gz")
        if (content := packed or self._member(f"{name}.npy")) is None:
            return None
        try:
            with gzip.open(io.BytesIO(content)) if packed else io.BytesIO(content) as file:
                array = read_array(cast(IO[bytes], file), name)
                file.read(1)  # gzip checks its checksum only at the end
            return array
        except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise self._damaged(error) from error

    def image(self, name: str) -> np.ndarray | None:
        content = self._member(name)
        source = f"{self._tar}, member {self.record.frame:06d}.{name},"
        return None if content is None else decode_image(content, source)

    def _member(self, name: str) -> bytes | None:
        span = self.record.members.get(name)
        return None if span is None else self._read(*span)

    def _read(self, offset: int, size: int) -> bytes:
        # Opening costs microseconds, and leaves no handle for a forked process to share.
        try:
            with self._tar.open("rb") as file:
                file.seek(offset)
                content = file.read(min(size, MAX_MEMBER_BYTES))
        except OSError as error:
            raise self._damaged(error.strerror) from error
        if len(content) != size:
            raise self._damaged("it is cut short")
        return content

    def _damaged(self, cause: object) -> PhspdError:
        return PhspdError(
            f"Cannot read {self._tar} ({cause}). If the dataset was rebuilt meanwhile, open it "
            "again; otherwise check it with `phspd dataset verify`."
        )


class StoredView:
    """With the fields of a `View`, each None where the frame lacks it."""

    def __init__(self, members: _Members, role: str, record: ViewRecord):
        self._members, self.role, self._record = members, role, record
        self.box: Box | None = record.box
        """Left, top, width and height of the person."""

    @cached_property
    def camera(self) -> Camera:
        return self._record.camera()

    @cached_property
    def image(self) -> np.ndarray | None:
        if (channels := self._part("channels.png")) is not None:
            return channels.reshape(4, -1, channels.shape[1])
        for suffix in ("png", "jpg"):
            if (image := self._part(f"image.{suffix}")) is not None:
                return image
            if (image := self._part(f"mirrored.{suffix}")) is not None:
                return np.ascontiguousarray(image[:, ::-1])
        return None

    @cached_property
    def mask(self) -> np.ndarray | None:
        stored = self._part("mask.png")
        return None if stored is None else self._pasted(stored > 0)

    @cached_property
    def normals(self) -> np.ndarray | None:
        stored = self._part("normals.png")
        return None if stored is None else self._pasted(decode_normals(stored))

    @cached_property
    def confidence(self) -> np.ndarray | None:
        stored = self._part("confidence.png")
        return None if stored is None else self._pasted(stored / np.float32(255))

    def crop(self, box: Box) -> View:
        return crop_view(
            View(self.camera, self.image, self.mask, self.normals, self.confidence), box
        )

    def _part(self, name: str) -> np.ndarray | None:
        return self._members.image(f"{self.role}.{name}")

    def _pasted(self, crop: np.ndarray) -> np.ndarray:
        whole = np.zeros((self._record.height, self._record.width, *crop.shape[2:]), crop.dtype)
        whole[box_slices(self.box or (0, 0, 0, 0))] = crop
        return whole


def polarization_channels(image: np.ndarray) -> np.ndarray:
    """A polarization view's image as (4, H, W) float32 with white at 1, however it was stored."""
    if image.ndim == 2:
        return demosaic(image)
    return np.divide(image, white_level(image), dtype=np.float32)
