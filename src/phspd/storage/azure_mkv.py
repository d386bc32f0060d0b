"""One Azure Kinect's MKV, as k4arecorder writes it, read without the SDK."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from phspd.errors import PhspdError, UnreadableFrameError
from phspd.geometry.camera import Camera, CameraKind
from phspd.storage.azure_calibration import azure_cameras
from phspd.storage.images import decode_image

PACKET = np.dtype([("time", "<f8"), ("offset", "<i8"), ("size", "<i8")])
_KINDS: dict[str, CameraKind] = {"DEPTH": "depth", "COLOR": "color", "IR": "infrared"}
_BLOCK_HEADER_BYTES = 4  # Matroska's track number, time and flags


class OtherVideoError(PhspdError):
    """A sound MKV, but not an Azure Kinect's."""


class AzureMkv:
    """The device is named by its serial number, so that one calibration serves all its takes."""

    def __init__(self, path: Path):
        self.path = path
        with self._open() as container:
            tags, tracks = container.metadata, _tracks(container)
            attached = [
                stream.data
                for stream in container.streams.attachments
                if stream.metadata.get("filename") == "calibration.json"
            ]
            if not tracks or not attached:
                raise OtherVideoError(
                    f"{path} is not an Azure Kinect recording with its calibration. "
                    "Use the file as k4arecorder wrote it."
                )
            self.serial = "".join(filter(str.isalnum, tags.get("K4A_DEVICE_SERIAL_NUMBER", "")))
            self.sync_mode = tags.get("K4A_WIRED_SYNC_MODE", "STANDALONE")
            self.subordinate_delay = int(tags.get("K4A_SUBORDINATE_DELAY_NS", 0)) / 1e9
            self.depth_delay = int(tags.get("K4A_DEPTH_DELAY_NS", 0)) / 1e9
            self._start = int(tags.get("K4A_START_OFFSET_NS", 0)) / 1e9
            rates = [track.average_rate or track.guessed_rate for track in tracks.values()]
            self.fps = float(min((5, 15, 30), key=lambda fps: abs(fps - (rates[0] or 30))))
            sizes = {k: (t.codec_context.width, t.codec_context.height) for k, t in tracks.items()}
            color_tags = tracks["color"].metadata if "color" in tracks else {}
            self._color_format = color_tags.get("K4A_COLOR_MODE", "MJPG").split("_")[0]
            cameras = azure_cameras(
                bytes(attached[0]).decode(),
                self.serial or "azure",
                sizes.get("depth", sizes.get("infrared")),
                sizes.get("color"),
                path,
            )
        self.cameras = tuple(camera for kind, camera in cameras.items() if kind in tracks)

    @cached_property
    def packets(self) -> dict[CameraKind, np.ndarray]:
        """Each track's `PACKET`s, in seconds of the device's clock. One pass over the file."""
        size = self.path.stat().st_size
        with self._open() as container:
            tracks = _tracks(container)
            rows: dict[int, list] = {track.index: [] for track in tracks.values()}
            for packet in container.demux(list(tracks.values())):
                if packet.size and packet.pts is not None and packet.pos is not None:
                    time = self._start + float(packet.pts * packet.time_base)
                    offset = packet.pos + _BLOCK_HEADER_BYTES
                    if offset + packet.size <= size:
                        rows[packet.stream.index].append((time, offset, packet.size))
            return {k: np.array(sorted(rows[t.index]), PACKET) for k, t in tracks.items()}

    def read(self, camera: Camera, packet: Any, source: str) -> np.ndarray:
        import cv2

        data = np.fromfile(self.path, np.uint8, packet["size"], offset=packet["offset"])
        rows, columns = camera.image_shape
        try:
            if camera.kind != "color":
                return data.view(">u2").reshape(rows, columns).astype(np.uint16)
            if self._color_format == "NV12":
                return cv2.cvtColor(data.reshape(-1, columns), cv2.COLOR_YUV2RGB_NV12)
            if self._color_format == "YUY2":
                return cv2.cvtColor(data.reshape(rows, columns, 2), cv2.COLOR_YUV2RGB_YUY2)
            if self._color_format == "BGRA":
                return cv2.cvtColor(data.reshape(rows, columns, 4), cv2.COLOR_BGRA2RGB)
        except (ValueError, cv2.error) as error:
            raise UnreadableFrameError(f"{source} is damaged. Copy the file again.") from error
        return decode_image(data.tobytes(), source)

    def jpeg(self, packet: Any) -> bytes | None:
        """A colour packet as it is stored, unless colour was recorded raw."""
        if self._color_format in ("NV12", "YUY2", "BGRA"):
            return None
        return np.fromfile(self.path, np.uint8, packet["size"], offset=packet["offset"]).tobytes()

    @contextmanager
    def _open(self) -> Iterator[Any]:
        import av

        try:
            # The file's name never reaches FFmpeg, which would read "a:b" as a protocol.
            with (
                self.path.open("rb") as file,
                av.open(file, format="matroska") as container,
            ):
                yield container
        except (av.FFmpegError, ValueError) as error:
            raise PhspdError(
                f"{self.path} is damaged or is not an MKV ({error}). Copy it again."
            ) from error


def _tracks(container: Any) -> dict[CameraKind, Any]:
    titled = {stream.metadata.get("title"): stream for stream in container.streams.video}
    return {kind: titled[title] for title, kind in _KINDS.items() if title in titled}
