"""One MCAP file of a recording: one device's frames, from one unbroken run of its node.

Records are not chunked and reach the operating system as they are written, so a file that was
never closed holds everything up to its last whole record.
"""

import io
import json
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.records import Attachment, AttachmentIndex, Metadata
from mcap.writer import MCAP0_MAGIC, IndexType, Writer

from phspd.errors import PhspdError
from phspd.files import require_version
from phspd.geometry.rig import Rig
from phspd.storage.recording_log import Problem
from phspd.storage.rig_file import rig_from_json, rig_to_json
from phspd.sync.messages import Plan

SEGMENT_VERSION = 1
MAX_RECORD_BYTES = 1 << 30
MAX_HEADER_BYTES = 1 << 20
TIMES = ("time", "uncertainty", "device_time", "host_time", "exposure")
"""Seconds. `time` is the middle of the exposure on the master's clock, counted from tick 0."""
ENTRY = np.dtype(
    [("camera", "<u2"), ("frame", "<u4"), ("offset", "<u8"), ("size", "<u4")]
    + [(name, "<f8") for name in TIMES]
    + [("crc", "<u4")]
)

_RECORD = struct.Struct("<BQ")
_MESSAGE = struct.Struct("<HIQQ")
_FRAME = struct.Struct("<5dI")
_FOOTER = struct.Struct("<BQQQI8s")
_DAMAGE = (ValueError, KeyError, TypeError, struct.error, RecursionError, OverflowError, McapError)


def segment_name(device: str, number: int) -> str:
    return f"{device}-{number:03d}.mcap"


class SegmentWriter:
    """Writes a new file beside the device's earlier ones, which it never touches."""

    def __init__(self, folder: Path, plan: Plan, rig: Rig):
        folder.mkdir(parents=True, exist_ok=True)
        number = 0
        while (folder / segment_name(rig.devices[0], number)).exists():
            number += 1
        self.path = folder / segment_name(rig.devices[0], number)
        self._cameras = {camera.name: index for index, camera in enumerate(rig.cameras)}
        self._entries: list[tuple] = []
        self._problems: list[Problem] = []
        self._file = self.path.open("xb")
        self._writer = Writer(self._file, use_chunking=False, index_types=IndexType.ATTACHMENT)
        try:
            self._begin(plan, rig)
        except OSError:
            self.abandon()
            raise

    def write(self, camera: str, frame: int, times: tuple[float, ...], data: bytes) -> None:
        """`times` are those of `TIMES`; `data` is from `encode_frame`."""
        index = self._cameras[camera]
        crc = _checksum(index, frame, times, data)
        stamp = max(0, round(times[0] * 1e9))
        self._writer.add_message(index + 1, stamp, _FRAME.pack(*times, crc) + data, stamp, frame)
        self._file.flush()
        self._entries.append((index, frame, self._file.tell() - len(data), len(data), *times, crc))

    def note(self, problem: Problem) -> None:
        self._problems.append(problem)
        self._writer.add_message(len(self._cameras) + 1, 0, msgspec.json.encode(problem), 0)
        self._file.flush()

    def sync(self) -> None:
        """Put what was written beyond the reach of a power cut. Safe from another thread."""
        with suppress(OSError, ValueError):  # closed meanwhile, or a fault that `write` will meet
            os.fsync(self._file.fileno())

    def close(self) -> None:
        entries, problems = np.array(self._entries, ENTRY), msgspec.json.encode(self._problems)
        self._writer.add_attachment(0, 0, "index", "application/octet-stream", entries.tobytes())
        self._writer.add_attachment(0, 0, "problems", "application/json", problems)
        self._writer.finish()
        self._file.flush()
        os.fsync(self._file.fileno())
        self._file.close()

    def abandon(self) -> None:
        """Let go of a file that cannot be written to; it stays if it holds a frame."""
        with suppress(OSError):
            self._file.close()
        if not self._entries:
            with suppress(OSError):
                self.path.unlink()

    def _begin(self, plan: Plan, rig: Rig) -> None:
        self._writer.start(profile="phspd")
        header = {"version": SEGMENT_VERSION, "plan": plan, "rig": rig_to_json(rig)}
        texts = {key: msgspec.json.encode(value).decode() for key, value in header.items()}
        self._writer.add_metadata("phspd", texts)
        for camera in rig.cameras:
            self._writer.register_channel(camera.name, f"phspd.{camera.kind}", 0)
        self._writer.register_channel("phspd/problems", "json", 0)
        self._file.flush()


@dataclass(frozen=True, eq=False)
class Segment:
    path: Path
    plan: Plan
    rig: Rig
    entries: np.ndarray
    """One `ENTRY` a frame; its `camera` counts along `rig.cameras`."""
    problems: list[Problem]


def read_segment(path: Path) -> Segment | None:
    """A file's header and index; None if its node died before it had written the header."""
    try:
        with path.open("rb") as file:
            if not MCAP0_MAGIC.startswith(file.read(len(MCAP0_MAGIC))):
                raise ValueError("it does not begin as MCAP does")
            records = _records(file, len(MCAP0_MAGIC))
            first = list(islice(records, 2))
            if len(first) < 2:
                return None
            opcode, length = first[1]
            if opcode != Opcode.METADATA:
                raise ValueError("phspd did not write it")
            header = Metadata.read(_content(file, length)).metadata
            require_version(path, json.loads(header["version"]), SEGMENT_VERSION)
            plan = msgspec.json.decode(header["plan"], type=Plan)
            rig = rig_from_json(json.loads(header["rig"]), path)
            entries, problems = _stored_index(file) or _scan(file, records, len(rig.cameras))
    except _DAMAGE as error:
        raise PhspdError(
            f"{path} is not a phspd recording, or is damaged ({error}). Collect it again."
        ) from error
    return Segment(path, plan, rig, entries, problems)


def read_frame_data(path: Path, entry: Any) -> bytes:
    with path.open("rb") as file:
        file.seek(int(entry["offset"]))
        data = file.read(min(int(entry["size"]), MAX_RECORD_BYTES))
    times = tuple(entry[name] for name in TIMES)
    if _checksum(entry["camera"], entry["frame"], times, data) != entry["crc"]:
        raise ValueError("its checksum is wrong")
    return data


def _checksum(camera: int, frame: int, times: tuple[float, ...], data: bytes) -> int:
    return zlib.crc32(data, zlib.crc32(struct.pack("<HI5d", camera, frame, *times)))


def _content(file: BinaryIO, length: int) -> ReadDataStream:
    """One record's fields, from which a damaged length cannot read on into the file."""
    return ReadDataStream(io.BytesIO(file.read(min(length, MAX_HEADER_BYTES))))


def _records(file: BinaryIO, offset: int) -> Iterator[tuple[int, int]]:
    """The opcode and length of each whole record, with the file at its content.

    The mcap package's readers would read every frame's bytes just to find the next.
    """
    size = os.fstat(file.fileno()).st_size
    while offset + _RECORD.size <= size:
        file.seek(offset)
        opcode, length = _RECORD.unpack(file.read(_RECORD.size))
        offset += _RECORD.size + length
        if opcode == 0 or offset > size:  # a power cut can leave a tail of zeros
            return
        yield opcode, length


def _stored_index(file: BinaryIO) -> tuple[np.ndarray, list[Problem]] | None:
    with suppress(*_DAMAGE, OSError, StopIteration):
        file.seek(-_FOOTER.size, os.SEEK_END)
        _, _, summary, _, _, magic = _FOOTER.unpack(file.read(_FOOTER.size))
        if magic == MCAP0_MAGIC and summary:
            stored = {}
            for opcode, length in _records(file, summary):
                if opcode == Opcode.ATTACHMENT_INDEX:
                    index = AttachmentIndex.read(_content(file, length))
                    _, size = next(_records(file, index.offset))
                    record = file.read(min(size, MAX_RECORD_BYTES))
                    if zlib.crc32(record[:-4]) == int.from_bytes(record[-4:], "little"):
                        stored[index.name] = Attachment.read(
                            ReadDataStream(io.BytesIO(record))
                        ).data
            problems = msgspec.json.decode(stored["problems"], type=list[Problem])
            return np.frombuffer(stored["index"], ENTRY), problems
    return None


def _scan(
    file: BinaryIO, records: Iterator[tuple[int, int]], cameras: int
) -> tuple[np.ndarray, list[Problem]]:
    entries, problems = [], []
    for opcode, length in records:
        if opcode != Opcode.MESSAGE or not _MESSAGE.size <= length <= MAX_RECORD_BYTES:
            continue
        channel, frame, _, _ = _MESSAGE.unpack(file.read(_MESSAGE.size))
        size = length - _MESSAGE.size
        if channel == cameras + 1:
            with suppress(*_DAMAGE):
                problems.append(msgspec.json.decode(file.read(size), type=Problem))
        elif channel and size >= _FRAME.size:
            fields = _FRAME.unpack(file.read(_FRAME.size))
            entries.append((channel - 1, frame, file.tell(), size - _FRAME.size, *fields))
    return np.array(entries, ENTRY), problems
