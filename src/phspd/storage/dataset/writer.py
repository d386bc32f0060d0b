"""Packing one take. Takes are independent, so many processes may each pack their own."""

import hashlib
import io
import shutil
import tarfile
import uuid
from pathlib import Path
from types import TracebackType
from typing import Any, BinaryIO, Self

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from phspd.files import write_bytes
from phspd.storage.arrays import write_arrays
from phspd.storage.dataset import layout
from phspd.storage.dataset.checksums import describe_file
from phspd.storage.dataset.encoding import EncodedFrame, encode_frame, roles
from phspd.storage.dataset.frames import Frame, Label
from phspd.storage.dataset.records import (
    FrameRecord,
    Pack,
    PackedFile,
    TakeInfo,
    digest_of,
    record_bytes,
)
from phspd.storage.labels import LABELS_FILE, Labels, write_labels

ARRAYS_FILE = "arrays.npz"
TAKE_COLUMNS = ("take", "subject", "source", "group", "action")
CONTENTS = ("polarization", "color", "mask", "normals", "label", "points", "events")
INDEX_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in TAKE_COLUMNS),
        ("frame", pa.int64()),
        ("time", pa.float64()),
        *((f"has_{name}", pa.bool_()) for name in CONTENTS),
        ("record_offset", pa.int64()),
        ("record_size", pa.int64()),
    ]
)
_IMAGES = ("image.png", "image.jpg", "mirrored.png", "mirrored.jpg", "channels.png")


class TakeWriter:
    """`with TakeWriter(...) as writer: writer.add(frame)`; then `writer.pack` describes the take.

    Nothing is left behind unless the block succeeds. `arrays` hold for the whole take: `clothing`,
    `up` and `floor_height` as in `Labels`, and any others, such as a mesh's faces.
    """

    pack: Pack

    def __init__(self, dataset: Path, info: TakeInfo, arrays: dict[str, Any] | None = None):
        self._takes, self._info = dataset / layout.TAKES_FOLDER, info
        self._arrays = {name: np.asarray(values) for name, values in (arrays or {}).items()}
        self._rows: list[dict[str, Any]] = []
        self._labels: list[Label] = []

    def __enter__(self) -> Self:
        # What a killed writer of this take left may be gigabytes.
        prefix = f".{layout.slug(self._info.name)}."
        for stale in self._takes.glob(f"{prefix}*"):
            shutil.rmtree(stale, ignore_errors=True)
        self._partial = self._takes / f"{prefix}{uuid.uuid4().hex[:12]}"
        self._partial.mkdir(parents=True)
        self._file = _HashingFile((self._partial / layout.FRAMES_FILE).open("wb"))
        self._tar = tarfile.TarFile(fileobj=self._file, mode="w", copybufsize=1 << 24)  # type: ignore[arg-type]
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        try:
            with self._file.file:
                if kind is None:
                    self._tar.close()
            if kind is None:
                self.pack = self._finish()
        finally:
            shutil.rmtree(self._partial, ignore_errors=True)

    def add(self, frame: Frame | EncodedFrame) -> None:
        """In rising order of frame, all with labels or all without."""
        encoded = encode_frame(frame) if isinstance(frame, Frame) else frame
        if encoded.frame <= (self._rows[-1]["frame"] if self._rows else -1):
            raise ValueError(f"Frame {encoded.frame} of {self._info.name} is out of order.")
        if self._rows and self._rows[-1]["has_label"] != (encoded.label is not None):
            raise ValueError(f"Only some frames of {self._info.name} have a label.")
        members = {
            name: self._append(encoded.frame, name, content)
            for name, content in encoded.members.items()
        }
        label = None
        if encoded.label is not None:
            self._labels.append(encoded.label)
            label = {name: values.tolist() for name, values in encoded.label._asdict().items()}
        record = FrameRecord(encoded.frame, encoded.time, label, encoded.views, members)
        offset, size = self._append(encoded.frame, "json", msgspec.json.encode(record))
        self._rows.append(_index_row(self._info, record, offset, size))

    def _append(self, frame: int, name: str, content: bytes) -> tuple[int, int]:
        member = tarfile.TarInfo(f"{frame:06d}.{name}")
        member.size = len(content)
        self._tar.addfile(member, io.BytesIO(content))
        padding = -member.size % tarfile.BLOCKSIZE
        return self._file.tell() - padding - member.size, member.size

    def _finish(self) -> Pack:
        folder = self._partial
        pq.write_table(pa.Table.from_pylist(self._rows, INDEX_SCHEMA), folder / layout.INDEX_FILE)
        if self._labels:
            self._write_labels(folder / LABELS_FILE)
        if self._arrays:
            write_arrays(folder / ARRAYS_FILE, self._arrays)
        frames = PackedFile(self._file.tell(), self._file.digest.hexdigest())
        files = {
            path.name: frames if path.name == layout.FRAMES_FILE else describe_file(path)
            for path in sorted(folder.iterdir())
        }
        # The index and the labels repeat the tar, in bytes that vary with the libraries' versions.
        arrays = {name: values.tobytes() for name, values in self._arrays.items()}
        fingerprint = digest_of(self._info, frames.sha256, arrays)
        name = f"{layout.slug(self._info.name)}-{digest_of(fingerprint, files)[:8]}"
        pack = Pack(layout.DATASET_VERSION, self._info, len(self._rows), name, fingerprint, files)
        write_bytes(folder / layout.PACK_FILE, record_bytes(pack))
        if (self._takes / name).is_dir():  # the same content, perhaps damaged since
            for path in list(folder.iterdir()):
                path.replace(self._takes / name / path.name)
        else:
            folder.rename(self._takes / name)
        return pack

    def _write_labels(self, path: Path) -> None:
        betas, pose, transl, joints = map(np.stack, zip(*self._labels, strict=True))
        frame, time = (np.array([row[key] for row in self._rows]) for key in ("frame", "time"))
        known: dict[str, Any] = {k: self._arrays.get(k) for k in ("clothing", "up", "floor_height")}
        shape, accepted = betas.mean(axis=0, dtype=float), np.ones(len(frame), bool)
        model = self._info.body_model
        labels = Labels(model, frame, time, shape, pose, transl, joints, accepted, **known)
        write_labels(path, labels, frame_betas=betas)


def is_intact(dataset: Path, pack: Pack) -> bool:
    """Whether the take's files are all there, at their sizes. Their content is not read."""
    folder = dataset / layout.TAKES_FOLDER / pack.folder
    return (folder / layout.PACK_FILE).is_file() and all(
        (folder / name).is_file() and (folder / name).stat().st_size == file.size
        for name, file in pack.files.items()
    )


def _index_row(info: TakeInfo, record: FrameRecord, offset: int, size: int) -> dict[str, Any]:
    members, main = record.members, roles([view.kind for view in record.views])[0]
    contents = (
        *(any(f"{role}.{image}" in members for image in _IMAGES) for role in CONTENTS[:2]),
        f"{main}.mask.png" in members,
        f"{main}.normals.png" in members,
        record.label is not None,
        "points.npy" in members,
        "events.npy.gz" in members,
    )
    take = info.name, info.subject, info.source, info.group, info.action
    values = (*take, record.frame, record.time, *contents, offset, size)
    return dict(zip(INDEX_SCHEMA.names, values, strict=True))


class _HashingFile:
    """A take is gigabytes, so it is hashed as it is written and not read again."""

    def __init__(self, file: BinaryIO):
        self.file, self.digest, self._size = file, hashlib.sha256(), 0

    def write(self, content: bytes) -> int:
        self.digest.update(content)
        self._size += len(content)
        return self.file.write(content)

    def tell(self) -> int:
        return self._size
