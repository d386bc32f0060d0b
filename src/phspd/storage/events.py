"""Event streams in AEDAT4, the format of iniVation's cameras and tools.

A file is a header and a run of packets, each a compressed flatbuffer, then an index of them.
"""

import io
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from xml.etree import ElementTree

import flatbuffers
import lz4.frame
import numpy as np
import zstandard
from flatbuffers.number_types import Int32Flags, Int64Flags
from flatbuffers.table import Table

from phspd.errors import PhspdError
from phspd.files import atomic_path

EVENT = np.dtype([("t", "<i8"), ("x", "<i2"), ("y", "<i2"), ("on", "?")], align=True)
"""Microseconds, column, row, and whether the pixel grew brighter. Also AEDAT4's own layout."""

MAGIC = b"#!AER-DAT4.0\r\n"
MAX_PACKET_BYTES = 256 << 20
EVENTS_PER_PACKET = 1 << 16
_LZ4, _ZSTD = (1, 2), (3, 4)
_PACKET_HEADER = struct.Struct("<ii")  # stream and size
_FIELD = range(4, 20, 2)  # a flatbuffer's slots, by field number
_DAMAGE = (
    struct.error,
    ValueError,
    TypeError,
    IndexError,
    EOFError,
    RuntimeError,
    zstandard.ZstdError,
    ElementTree.ParseError,
)


def make_events(t: np.ndarray, x: np.ndarray, y: np.ndarray, on: np.ndarray) -> np.ndarray:
    events = np.zeros(len(t), EVENT)
    events["t"], events["x"], events["y"], events["on"] = t, x, y, on
    return events


class EventFile:
    """The first event stream of an AEDAT4 file. A file cut short gives the packets that remain."""

    def __init__(self, path: Path):
        self.path = path
        with self._open() as file:
            if file.read(len(MAGIC)) != MAGIC:
                raise PhspdError(f"{path} is not an AEDAT4 file. Convert it to AEDAT 4.0.")
            (size,) = struct.unpack("<I", file.read(4))
            header = _root(file.read(min(size, MAX_PACKET_BYTES)))
            self._compression = header.GetSlot(_FIELD[0], 0, Int32Flags)
            index_at = header.GetSlot(_FIELD[1], -1, Int64Flags)
            self._describe(header.String(header.Pos + header.Offset(_FIELD[2])))
            self._first, size = file.tell(), path.stat().st_size
            self._end = index_at if self._first <= index_at < size else size
            self._index = self._read_index(file) if self._end < size else None

    def read(self, start_us: int | None = None, stop_us: int | None = None) -> np.ndarray:
        """The `EVENT`s with start_us <= t < stop_us."""
        return np.concatenate([np.zeros(0, EVENT), *self.batches(start_us, stop_us)], dtype=EVENT)

    def batches(
        self, start_us: int | None = None, stop_us: int | None = None
    ) -> Iterator[np.ndarray]:
        """The same events, a packet at a time."""
        start = -(2**63) if start_us is None else start_us
        stop = 2**63 - 1 if stop_us is None else stop_us
        with self._open() as file:
            for offset, size, first, last in self._packets(file):
                if last >= start and first < stop:
                    events = self._read_packet(file, offset, size)
                    yield events[slice(*np.searchsorted(events["t"], [start, stop]))]

    def spans(self) -> np.ndarray:
        """(packets, 2) times of the first and last event of each packet."""
        with self._open() as file:
            return np.array([p[2:] for p in self._packets(file)], np.int64).reshape(-1, 2)

    @contextmanager
    def _open(self) -> Iterator[BinaryIO]:
        try:
            with self.path.open("rb") as file:
                yield file
        except OSError as error:
            raise PhspdError(f"Cannot read {self.path}: {error.strerror}. Check it.") from error
        except _DAMAGE as error:
            raise PhspdError(f"{self.path} is damaged ({error}). Copy it again.") from error

    def _describe(self, xml: bytes) -> None:
        for node in ElementTree.fromstring(xml).iterfind("node/node"):
            values = {attr.get("key"): attr.text or "" for attr in node.iter("attr")}
            if values.get("typeIdentifier") == "EVTS":
                self._stream = int(node.get("name", ""))
                self.width, self.height = (int(values.get(key, "")) for key in ("sizeX", "sizeY"))
                self.source = values.get("source", "")
                return
        raise PhspdError(f"{self.path} holds no events. Record with the event output connected.")

    def _packets(self, file: BinaryIO) -> list[tuple[int, int, int, int]]:
        """Offset, size, and first and last time of each packet that has events."""
        if self._index is None:
            found, offset = [], self._first
            while (offset := offset + _PACKET_HEADER.size) <= self._end:
                file.seek(offset - _PACKET_HEADER.size)
                stream, size = _PACKET_HEADER.unpack(file.read(_PACKET_HEADER.size))
                if not 0 < size <= self._end - offset:
                    break
                if stream == self._stream and len(t := self._read_packet(file, offset, size)["t"]):
                    found.append((offset, size, int(t[0]), int(t[-1])))
                offset += size
            self._index = found
        return self._index

    def _read_index(self, file: BinaryIO) -> list[tuple[int, int, int, int]] | None:
        file.seek(self._end)
        found = []
        try:
            table = _root(self._decompress(file.read(MAX_PACKET_BYTES)), 4)
            vector = table.Offset(_FIELD[0])
            for i in range(table.VectorLen(vector) if vector else 0):
                entry = Table(table.Bytes, table.Indirect(table.Vector(vector) + 4 * i))
                offset, count, first, last = (
                    entry.GetSlot(_FIELD[field], 0, Int64Flags) for field in (0, 2, 3, 4)
                )
                at = entry.Pos + entry.Offset(_FIELD[1])
                stream, size = _PACKET_HEADER.unpack_from(table.Bytes, at)
                if stream == self._stream and count:
                    found.append((offset, size, first, last))
        except _DAMAGE:
            return None  # the packets themselves still say where they are
        return found

    def _read_packet(self, file: BinaryIO, offset: int, size: int) -> np.ndarray:
        file.seek(offset)
        packet = _root(self._decompress(file.read(min(size, MAX_PACKET_BYTES))), 4)
        if not (vector := packet.Offset(_FIELD[0])):
            return np.zeros(0, EVENT)
        return np.frombuffer(packet.Bytes, EVENT, packet.VectorLen(vector), packet.Vector(vector))

    def _decompress(self, data: bytes) -> bytes:
        if self._compression in _LZ4:
            return lz4.frame.open(io.BytesIO(data)).read(MAX_PACKET_BYTES)
        if self._compression in _ZSTD:
            return zstandard.open(io.BytesIO(data)).read(MAX_PACKET_BYTES)
        return data


def write_events(
    path: Path, batches: Iterable[np.ndarray], width: int, height: int, source: str = "phspd"
) -> None:
    """Write arrays of `EVENT`s, in order of time. Give a generator to keep memory bounded."""
    index: list[tuple[int, int, int, int, int]] = []
    with atomic_path(path) as partial, partial.open("wb") as file:
        file.write(MAGIC + _header(width, height, source, -1))
        for batch in batches:
            for start in range(0, len(batch), EVENTS_PER_PACKET):
                events = batch[start : start + EVENTS_PER_PACKET]
                t = events["t"]
                if (np.diff(t, prepend=index[-1][-1] if index else t[0]) < 0).any():
                    raise PhspdError(f"The events for {path} are out of order. Sort them by time.")
                data = lz4.frame.compress(_event_packet(events))
                file.write(_PACKET_HEADER.pack(0, len(data)))
                index.append((file.tell(), len(data), len(events), int(t[0]), int(t[-1])))
                file.write(data)
        index_at = file.tell()
        file.write(lz4.frame.compress(_index_table(index)))
        file.seek(len(MAGIC))
        file.write(_header(width, height, source, index_at))


def _root(data: bytes, start: int = 0) -> Table:
    return Table(data, start + struct.unpack_from("<I", data, start)[0])


def _header(width: int, height: int, source: str, index_at: int) -> bytes:
    def add_node(parent: ElementTree.Element, name: str, **values: object) -> ElementTree.Element:
        node = ElementTree.SubElement(
            parent, "node", name=name, path=f"{parent.get('path', '/')}{name}/"
        )
        for key, value in values.items():
            kind = "int" if isinstance(value, int) else "string"
            ElementTree.SubElement(node, "attr", key=key, type=kind).text = str(value)
        return node

    description = ElementTree.Element("dv", version="2.0")
    stream = add_node(
        add_node(description, "outInfo"),
        "0",
        compression="LZ4",
        originalModuleName="capture",
        originalOutputName="events",
        typeDescription="Events",
        typeIdentifier="EVTS",
    )
    add_node(stream, "info", sizeX=int(width), sizeY=int(height), source=source)

    builder = flatbuffers.Builder()
    builder.ForceDefaults(True)  # so that the header keeps its size when it is rewritten
    text = builder.CreateString(ElementTree.tostring(description))
    builder.StartObject(3)
    builder.PrependInt32Slot(0, _LZ4[0], 0)
    builder.PrependInt64Slot(1, index_at, -1)
    builder.PrependUOffsetTRelativeSlot(2, text, 0)
    builder.FinishSizePrefixed(builder.EndObject(), b"IOHE")
    return bytes(builder.Output())


def _event_packet(events: np.ndarray) -> bytes:
    data = make_events(events["t"], events["x"], events["y"], events["on"]).tobytes()
    builder = flatbuffers.Builder(len(data) + 64)
    builder.StartVector(EVENT.itemsize, len(events), 8)
    builder.head -= len(data)
    builder.Bytes[builder.head : builder.head + len(data)] = data
    return _finish_with_vector(builder, b"EVTS")


def _index_table(index: list[tuple[int, int, int, int, int]]) -> bytes:
    builder = flatbuffers.Builder()
    entries = []
    for offset, size, count, first, last in index:
        builder.StartObject(5)
        for field, value in ((0, offset), (2, count), (3, first), (4, last)):
            builder.PrependInt64Slot(field, value, 0)
        builder.PrependInt32(size)
        builder.PrependInt32(0)
        builder.PrependStructSlot(1, builder.Offset(), 0)
        entries.append(builder.EndObject())
    builder.StartVector(4, len(entries), 4)
    for entry in reversed(entries):
        builder.PrependUOffsetTRelative(entry)
    return _finish_with_vector(builder, b"FTAB")


def _finish_with_vector(builder: flatbuffers.Builder, identifier: bytes) -> bytes:
    vector = builder.EndVector()
    builder.StartObject(1)
    builder.PrependUOffsetTRelativeSlot(0, vector, 0)
    builder.FinishSizePrefixed(builder.EndObject(), identifier)
    return bytes(builder.Output())
