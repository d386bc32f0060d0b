"""Random access to a dataset's frames."""

import copy
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from phspd.errors import PhspdError
from phspd.storage.arrays import read_arrays
from phspd.storage.dataset import layout
from phspd.storage.dataset.frames import Label
from phspd.storage.dataset.records import read_manifest
from phspd.storage.dataset.sample import Sample
from phspd.storage.dataset.writer import ARRAYS_FILE, TAKE_COLUMNS
from phspd.storage.labels import LABELS_FILE


class Dataset:
    """A sequence of `Sample`s. It holds no open file, so threads and processes may share it."""

    index: pd.DataFrame
    """Row i describes `dataset[i]`: take, subject, source, group, action, frame, time, has_*."""

    def __init__(self, path: Path | str):
        self.path = Path(path).absolute()
        self.manifest = read_manifest(self.path)
        self.fingerprint = self.manifest.fingerprint
        """Of the whole dataset's content, also in a subset."""
        self.takes = {pack.info.name: pack.info for pack in self.manifest.takes}
        self._folders = {
            pack.info.name: self.path / layout.TAKES_FOLDER / pack.folder
            for pack in self.manifest.takes
        }
        self._use(self._read_index())

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, row: int) -> Sample:
        take, offset, size = self._places[row].tolist()
        name = self._names[take]
        return Sample(self.takes[name], self._folders[name] / layout.FRAMES_FILE, offset, size)

    def __iter__(self) -> Iterator[Sample]:
        return map(self.__getitem__, range(len(self)))

    def subset(self, rows: Any) -> "Dataset":
        """The frames chosen by a mask over `index`, by row numbers or by a slice."""
        subset = copy.copy(self)
        chosen = rows if isinstance(rows, slice | list) else np.asarray(rows)
        subset._use(self.index.iloc[chosen].reset_index(drop=True))
        return subset

    def find(self, take: str, frame: int) -> Sample:
        rows = np.flatnonzero((self.index["take"] == take) & (self.index["frame"] == frame))
        if not len(rows):
            raise PhspdError(f"{self.path} has no frame {frame} of '{take}'. See its index.")
        return self[rows[0]]

    def labels(self) -> Label:
        """Every row's label at once, without reading the tars. Shorter betas end in zeros."""
        if not self.index["has_label"].all():
            raise PhspdError(f"{self.path} has frames without labels. Choose by `has_label`.")
        count, frames = len(self), self.index["frame"].to_numpy()
        shapes = {"frame_betas": (0,), "pose": (24, 3), "transl": (3,), "joints": (24, 3)}
        found = {name: np.zeros((count, *shape), np.float32) for name, shape in shapes.items()}
        for take, rows in self.index.groupby("take", observed=True).indices.items():
            stored = read_arrays(self._folders[str(take)] / LABELS_FILE, {"frame", *shapes})
            places = np.searchsorted(stored.pop("frame"), frames[rows])
            if (more := stored["frame_betas"].shape[1] - found["frame_betas"].shape[1]) > 0:
                found["frame_betas"] = np.pad(found["frame_betas"], ((0, 0), (0, more)))
            for name, values in stored.items():
                found[name][rows, : values.shape[1]] = values[places]
        return Label(*found.values())

    def take_arrays(self, take: str) -> dict[str, np.ndarray]:
        """What holds for a whole take, such as `clothing`, `up` and `floor_height`."""
        (pack,) = (pack for pack in self.manifest.takes if pack.info.name == take)
        return read_arrays(self._folders[take] / ARRAYS_FILE) if ARRAYS_FILE in pack.files else {}

    def _use(self, index: pd.DataFrame) -> None:
        self.index, self._names = index, list(index["take"].cat.categories)
        columns = index["take"].cat.codes, index["record_offset"], index["record_size"]
        self._places = np.stack(columns, axis=1)

    def _read_index(self) -> pd.DataFrame:
        path = self.path / layout.INDEX_FILE
        try:
            with pq.ParquetFile(path, read_dictionary=TAKE_COLUMNS) as file:
                table = file.read(use_threads=False)
        except (OSError, pa.ArrowException) as error:
            raise PhspdError(
                f"Cannot read {path} ({error}). Restore it, or build again."
            ) from error
        if (table.schema.metadata or {}).get(b"fingerprint") != self.fingerprint.encode():
            raise PhspdError(
                f"{path} and {layout.DATASET_FILE} are of different revisions. Run the build "
                "again, or copy the whole dataset again."
            )
        return table.to_pandas(use_threads=False)
