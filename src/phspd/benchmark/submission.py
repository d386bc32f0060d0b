"""A submission: submission.json, tables of predictions, and each row's normal map and mesh."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
from msgspec import Meta, Struct

from phspd.benchmark.checks import are_finite, frame_numbers, shaped
from phspd.benchmark.tasks import MEASURES, Given, Task, ViewName
from phspd.benchmark.versioned import read_versioned
from phspd.errors import PhspdError, manual_page
from phspd.storage.arrays import MAX_ARRAY_BYTES, read_arrays
from phspd.storage.folders import what_it_is
from phspd.storage.frame_files import visible_names

SUBMISSION_FILE = "submission.json"
SUBMISSION_VERSION = 1
PARAMETERS = ("betas", "pose", "transl")
COLUMNS: dict[str, tuple[int, ...]] = {
    "joints": (24, 3),
    "betas": (-1,),
    "pose": (24, 3),
    "transl": (3,),
    "girths": (len(MEASURES),),
    "normals_window": (4,),
}
MAX_HEADER_BYTES = 4 << 20
MAX_BETAS = 400
MAX_FACES = 5_000_000
MAX_MESH_BYTES = 256 << 20


class Mesh(NamedTuple):
    vertices: np.ndarray
    """(V, 3)"""
    faces: np.ndarray
    """(F, 3) indices from 0."""


@dataclass(frozen=True, eq=False)
class Prediction:
    """For one frame, in metres and radians, in the axes of the camera that the method looks by."""

    normals: np.ndarray | None = None
    """(H, W, 3) outward, at the camera's size, of any length. Zero or NaN is no answer."""
    joints: np.ndarray | None = None
    """(24, 3) in SMPL's order. By default those of the parameters."""
    betas: np.ndarray | None = None
    pose: np.ndarray | None = None
    """(24, 3) rotation vectors."""
    transl: np.ndarray | None = None
    mesh: Mesh | None = None
    """The clothed surface. By default the body of the parameters."""
    girths: dict[str, float] | None = None
    """All of `MEASURES`. By default those of `betas`."""


class Header(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """submission.json"""

    version: int = SUBMISSION_VERSION
    method: Annotated[str, Meta(min_length=1, max_length=200)]
    """The name on the leaderboard."""
    tasks: Annotated[tuple[Task, ...], Meta(min_length=1)]
    view: ViewName = "polarization"
    given: tuple[Given, ...] = ()
    group_size: Annotated[int, Meta(ge=1)] = 1
    """How many images of one take each prediction drew on."""
    body_model: str = ""
    """The body's identity. Needed with parameters."""
    dataset: str = ""
    """The fingerprint of the dataset that was predicted. If it is given, any other is refused."""
    trained_on: tuple[str, ...] = ()
    """That dataset's subjects whom the method has met. They are refused as test subjects."""
    details: dict[str, Any] = {}


class Submission:
    index: pd.DataFrame
    """The take and the frame of every row of every table."""
    columns: dict[str, np.ndarray]
    """Those of `COLUMNS` that any table has, with NaN in the rows of the others."""

    def __init__(self, path: Path | str):
        path = Path(path)
        self.path = path.parent if path.name == SUBMISSION_FILE else path
        self.header = read_header(self.path)
        names = sorted(n for n in visible_names(self.path) if n.lower().endswith(".npz"))
        tables, room = [], MAX_ARRAY_BYTES
        for name in names:
            tables.append(_read_table(self.path / name, room))
            room -= sum(values.nbytes for values in tables[-1].values())
        counts = [len(table["frame"]) for table in tables]
        self._stems = [Path(name).stem for name in names]
        self._places = np.array(
            [(table, row) for table, count in enumerate(counts) for row in range(count)], int
        )
        keys = {
            name: np.concatenate([np.zeros(0, kind), *(table[name] for table in tables)])
            for name, kind in (("take", str), ("frame", np.int64))
        }
        self.index = pd.DataFrame(keys)
        present = [name for name in COLUMNS if any(name in table for table in tables)]
        self.columns = {name: _joined(name, tables) for name in present}

    def normals_file(self, row: int) -> Path:
        return normals_file(*self._place(row))

    def mesh_file(self, row: int) -> Path:
        return mesh_file(*self._place(row))

    def describe(self, row: int) -> str:
        return f"frame {self.index['frame'][row]} of '{self.index['take'][row]}'"

    def _place(self, row: int) -> tuple[Path, int]:
        table, place = self._places[row].tolist()
        return self.path / self._stems[table], place


def normals_file(folder: Path, row: int) -> Path:
    return folder / f"{row:06d}.normals.png"


def mesh_file(folder: Path, row: int) -> Path:
    return folder / f"{row:06d}.mesh.npz"


def read_header(submission: Path) -> Header:
    if not (path := submission / SUBMISSION_FILE).is_file():
        raise PhspdError(
            f"{submission} is not a submission: it has no {SUBMISSION_FILE}. Give the folder that "
            f"`phspd predict` wrote, or see {manual_page('benchmark.md')} for the format."
            f"{what_it_is(submission)}"
        )
    return read_versioned(path, Header, SUBMISSION_VERSION, MAX_HEADER_BYTES)


def read_mesh(path: Path) -> Mesh:
    """Without the vertices that no face uses."""
    arrays = read_arrays(path, Mesh._fields, MAX_MESH_BYTES)
    try:
        if len(arrays) < 2:
            raise ValueError("it needs both 'vertices' and 'faces'")
        vertices, faces = checked_mesh(Mesh(**arrays))
    except ValueError as error:
        raise PhspdError(f"{path} is not a mesh: {error}. Write it again.") from error
    used = np.bincount(faces.ravel(), minlength=len(vertices)) > 0
    if not are_finite(vertices[used]).all():
        raise PhspdError(f"{path} has vertices that are not finite. Predict that frame again.")
    return Mesh(vertices[used], (used.cumsum() - 1)[faces].astype(np.int32))


def checked_mesh(mesh: Mesh) -> Mesh:
    vertices, faces = np.asarray(mesh[0]), np.asarray(mesh[1])
    vertices = shaped("vertices", vertices, (-1, 3))
    if faces.dtype.kind not in "iu" or faces.shape[1:] != (3,) or not 0 < len(faces) <= MAX_FACES:
        raise ValueError(f"'faces' must be 1 to {MAX_FACES} rows of 3 integers")
    if faces.min() < 0 or faces.max() >= len(vertices):
        raise ValueError("'faces' name vertices that it does not have; count them from 0")
    return Mesh(vertices, faces.astype(np.int32))


def _read_table(path: Path, max_bytes: int) -> dict[str, np.ndarray]:
    arrays = read_arrays(path, {"take", "frame", *COLUMNS}, max_bytes)
    try:
        if not {"take", "frame"} <= arrays.keys():
            raise ValueError("it needs both 'take' and 'frame'")
        frames, takes = frame_numbers(arrays.pop("frame")), arrays.pop("take")
        if takes.dtype.kind not in "US" or takes.shape not in ((), frames.shape):
            raise ValueError("'take' must be one name, or a name for each frame")
        table = {n: shaped(n, values, (len(frames), *COLUMNS[n])) for n, values in arrays.items()}
        if "betas" in table and not 0 < table["betas"].shape[1] <= MAX_BETAS:
            raise ValueError(f"'betas' must have 1 to {MAX_BETAS} columns")
        return {"take": np.broadcast_to(takes.astype(str), frames.shape), "frame": frames, **table}
    except ValueError as error:
        raise PhspdError(
            f"{path} is not a table of predictions: {error}. See {manual_page('benchmark.md')}"
        ) from error


def _joined(name: str, tables: list[dict[str, np.ndarray]]) -> np.ndarray:
    """Shorter betas end in zeros."""
    shape = max(table[name].shape[1:] for table in tables if name in table)
    parts = []
    for table in tables:
        if name not in table:
            parts.append(np.full((len(table["frame"]), *shape), np.nan, np.float32))
        elif more := shape[0] - table[name].shape[1]:
            parts.append(np.pad(table[name], ((0, 0), (0, more))))
        else:
            parts.append(table[name])
    return np.concatenate(parts)
