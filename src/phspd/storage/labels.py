"""labels.npz: one take's SMPL parameters, in the rig's world."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from phspd.errors import PhspdError
from phspd.files import require_version
from phspd.storage.arrays import read_arrays, write_arrays
from phspd.storage.folders import what_it_is

LABELS_FILE = "labels.npz"
TRUTH_FILE = "truth.npz"
LABELS_VERSION = 1
MAX_LABELS_BYTES = 256 << 20
"""Some 400,000 frames, or seven hours."""

_PER_FRAME: dict[str, tuple[tuple[int, ...], type]] = {
    "frame": ((), np.int64),
    "time": ((), np.float64),
    "pose": ((24, 3), np.float32),
    "transl": ((3,), np.float32),
    "joints": ((24, 3), np.float32),
    "accepted": ((), np.bool_),
    "seen": ((24,), np.bool_),
}
_PER_TAKE: dict[str, tuple[int, ...]] = {"betas": (-1,), "clothing": (-1,), "up": (3,)}


@dataclass(frozen=True, eq=False)
class Labels:
    body_model: str
    """The body's name and hash. Betas mean nothing on another body."""
    frame: np.ndarray
    """(T,) increasing frame numbers, perhaps with gaps."""
    time: np.ndarray
    """(T,) seconds on the take's clock."""
    betas: np.ndarray
    """(B,)"""
    pose: np.ndarray
    """(T, 24, 3) rotation vectors, each relative to the parent joint."""
    transl: np.ndarray
    """(T, 3) added after the rotation about the shaped pelvis."""
    joints: np.ndarray
    """(T, 24, 3)"""
    accepted: np.ndarray
    """(T,) False for a frame whose label should not be used."""
    seen: np.ndarray | None = None
    """(T, 24) whether any view saw each joint."""
    clothing: np.ndarray | None = None
    """(V,) metres along the shaped rest normals."""
    up: np.ndarray | None = None
    """(3,) unit vector against gravity."""
    floor_height: float | None = None
    """Of the floor along `up`."""

    def __len__(self) -> int:
        return len(self.frame)

    def select(self, rows: np.ndarray | slice) -> "Labels":
        """The labels of some frames, chosen by a mask, row indices or a slice."""
        per_frame = {name: getattr(self, name) for name in _PER_FRAME}
        return replace(self, **{k: v[rows] for k, v in per_frame.items() if v is not None})


def labels_file(path: Path) -> Path:
    """`path`, or the labels.npz in it if it is a folder."""
    return path / LABELS_FILE if path.is_dir() else path


def read_labels(path: Path) -> Labels:
    """Read labels.npz, a simulated take's truth.npz, or the labels in a folder."""
    path = labels_file(path)
    if not path.exists():
        raise PhspdError(
            f"There is no {path}. Give the folder that `phspd annotate` wrote."
            f"{what_it_is(path.parent)}"
        )
    arrays = read_arrays(
        path, {"version", *(field.name for field in fields(Labels))}, MAX_LABELS_BYTES
    )
    version = arrays.pop("version", np.array(None))
    require_version(path, version.item() if version.size == 1 else None, LABELS_VERSION)
    try:
        return _checked(arrays)
    except (ValueError, TypeError) as error:
        raise PhspdError(
            f"{path} does not hold labels: {error}. Annotate the take again."
        ) from error


def write_labels(path: Path, labels: Labels, **extra_arrays: Any) -> None:
    """Write atomically to a file, or to labels.npz in a folder that exists."""
    checked = _checked(_present(labels))
    write_arrays(
        labels_file(path), {**extra_arrays, "version": LABELS_VERSION, **_present(checked)}
    )


def _present(labels: Labels) -> dict[str, Any]:
    values = {field.name: getattr(labels, field.name) for field in fields(Labels)}
    return {name: np.asarray(value) for name, value in values.items() if value is not None}


def _checked(arrays: dict[str, np.ndarray]) -> Labels:
    required = [field.name for field in fields(Labels) if field.default is not None]
    if missing := [name for name in required if name not in arrays]:
        raise ValueError(f"it lacks {', '.join(missing)}")
    count = arrays["frame"].size
    values: dict[str, Any] = {"body_model": arrays["body_model"].astype(str).item()}
    for name, (shape, dtype) in _PER_FRAME.items():
        if name in arrays:
            if arrays[name].shape[:1] != (count,) or arrays[name].size != count * np.prod(shape):
                raise ValueError(f"'{name}' has shape {arrays[name].shape}, not {(count, *shape)}")
            values[name] = arrays[name].astype(dtype, copy=False).reshape(count, *shape)
    for name, shape in _PER_TAKE.items():
        if name in arrays:
            if arrays[name].squeeze().ndim > 1 or not np.isfinite(arrays[name]).all():
                raise ValueError(f"'{name}' is not one list of numbers for the take")
            values[name] = arrays[name].astype(np.float32).reshape(shape)
    if "floor_height" in arrays:
        values["floor_height"] = float(arrays["floor_height"].item())
    labels = Labels(**values)
    if (np.diff(labels.frame) <= 0).any() or (labels.frame < 0).any():
        raise ValueError("its frame numbers do not rise from 0 or above")
    for name in ("time", "pose", "transl", "joints"):
        if not np.isfinite(values[name][labels.accepted]).all():
            raise ValueError(f"'{name}' is not finite in an accepted frame")
    return labels
