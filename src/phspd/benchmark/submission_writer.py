"""Writing a submission, one frame at a time."""

import shutil
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np

from phspd.benchmark.checks import shaped
from phspd.benchmark.metrics.normals import has_normal
from phspd.benchmark.submission import (
    COLUMNS,
    SUBMISSION_FILE,
    Header,
    Prediction,
    Submission,
    checked_mesh,
    mesh_file,
    normals_file,
)
from phspd.benchmark.tasks import MEASURES
from phspd.errors import PhspdError
from phspd.files import write_bytes
from phspd.geometry.mesh import unit
from phspd.storage.arrays import write_arrays
from phspd.storage.dataset.records import record_bytes
from phspd.storage.frame_files import visible_names
from phspd.storage.images import write_image
from phspd.storage.normal_maps import bounding_box, box_slices, encode_normals

TABLE_ROWS = 1024


class SubmissionWriter:
    """`with SubmissionWriter(path, header) as writer: writer.add(take, frame, prediction)`

    `path` must be new or empty. With `resume` it may hold a submission with the same header.
    """

    done: set[tuple[str, int]]
    """The takes and frames that the submission has."""

    def __init__(self, path: Path | str, header: Header, resume: bool = False):
        self.path, self.done = Path(path), set()
        self._rows: list[dict[str, Any]] = []
        self._table = 0
        try:
            header = msgspec.json.decode(record_bytes(header), type=Header)
        except msgspec.ValidationError as error:
            raise PhspdError(f"The submission's header is not valid: {error}.") from error
        if not self.path.is_file() and not visible_names(self.path):
            write_bytes(self.path / SUBMISSION_FILE, record_bytes(header))
            return
        resumable = resume and (self.path / SUBMISSION_FILE).is_file()
        if not resumable or (earlier := Submission(self.path)).header != header:
            raise PhspdError(
                f"{self.path} holds other files or predictions, and will not be overwritten. "
                "Give a new folder, or delete it."
            )
        self.done = set(earlier.index.itertuples(index=False, name=None))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._flush()

    def add(self, take: str, frame: int, prediction: Prediction) -> None:
        if (take, frame) in self.done:
            raise PhspdError(f"Frame {frame} of '{take}' was predicted twice. Add each one once.")
        try:
            row = _row(prediction)
            normals, mesh = prediction.normals, prediction.mesh
            if normals is not None:
                normals, row["normals_window"] = _encoded_window(np.asarray(normals))
            if mesh is not None:
                mesh = checked_mesh(mesh)
        except ValueError as error:
            raise PhspdError(
                f"The prediction for frame {frame} of '{take}' is not valid: {error}."
            ) from error
        if self._rows and _shapes(row) != _shapes(self._rows[0]):
            self._flush()
        if not self._rows:
            self._start_table()
        if normals is not None:
            write_image(normals_file(self._folder, len(self._rows)), normals)
        if mesh is not None:
            write_arrays(mesh_file(self._folder, len(self._rows)), mesh._asdict())
        self._rows.append({"take": take, "frame": frame, **row})
        self.done.add((take, frame))
        if len(self._rows) == TABLE_ROWS:
            self._flush()

    @property
    def _folder(self) -> Path:
        return self.path / f"table{self._table:04d}"

    def _start_table(self) -> None:
        while self._folder.with_suffix(".npz").exists():
            self._table += 1
        # Files of a table that was never finished would be taken for those of the new rows.
        shutil.rmtree(self._folder, ignore_errors=True)

    def _flush(self) -> None:
        if self._rows:
            table = {name: np.array([row[name] for row in self._rows]) for name in self._rows[0]}
            write_arrays(self._folder.with_suffix(".npz"), table)
            self._rows = []


def _row(prediction: Prediction) -> dict[str, np.ndarray]:
    values = {name: getattr(prediction, name, None) for name in COLUMNS}
    if prediction.girths is not None:
        if missing := [name for name in MEASURES if name not in prediction.girths]:
            raise ValueError(f"'girths' lacks {', '.join(missing)}")
        values["girths"] = [prediction.girths[name] for name in MEASURES]
    # Copies, since a method may reuse its buffers.
    return {n: shaped(n, np.array(v), COLUMNS[n]) for n, v in values.items() if v is not None}


def _shapes(row: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    return {name: row[name].shape for name in COLUMNS if name in row}


def _encoded_window(normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The part of the map that has answers; then its left and top, and the whole map's size."""
    normals = shaped("normals", normals, (-1, -1, 3))
    answered = has_normal(normals)
    box = bounding_box(answered) if answered.any() else (0, 0, 1, 1)
    window = normals[box_slices(box)].astype(np.float64)
    window[~np.isfinite(window).all(axis=-1)] = 0
    return encode_normals(unit(window)), np.array([*box[:2], *normals.shape[1::-1]])
