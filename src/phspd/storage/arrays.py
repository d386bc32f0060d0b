"""Named arrays in .npz files, with no pickles."""

import math
import threading
import zipfile
import zlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from phspd.errors import PhspdError
from phspd.files import atomic_path

MAX_ARRAY_BYTES = 1 << 30
"""For all the arrays that are read from one file, unpacked."""
_PARSING = threading.Lock()
"""numpy parses headers with `ast`, which in Python 3.11 can fail when threads overlap."""


@dataclass(frozen=True)
class Batches:
    """A float32 array too large for memory, given as consecutive slices of its first axis."""

    shape: tuple[int, ...]
    parts: Iterable[np.ndarray]


def read_arrays(
    path: Path, names: Collection[str] | None = None, max_bytes: int = MAX_ARRAY_BYTES
) -> dict[str, np.ndarray]:
    """Those of `names` that the file has, or all of its arrays."""
    try:
        with zipfile.ZipFile(path) as archive:
            sizes = {
                name: member.file_size
                for member in archive.infolist()
                if (name := member.filename.removesuffix(".npy")) != member.filename
                and (names is None or name in names)
            }
            if sum(sizes.values()) > max_bytes:
                raise PhspdError(
                    f"{path} unpacks to over {max_bytes >> 20} MB. Check that it is the right file."
                )
            return {name: _read_member(archive, name) for name in sizes}
    except OSError as error:
        raise PhspdError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, RuntimeError) as error:
        raise PhspdError(
            f"{path} is damaged or is not an .npz of plain arrays ({error}). Write it again."
        ) from error


def read_array(file: IO[bytes], name: str) -> np.ndarray:
    """From an open .npy file. Raises `ValueError` if it is not a plain array, or is too large."""
    npy = np.lib.format
    with _PARSING:
        first_version = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        if math.prod(shape) * dtype.itemsize > MAX_ARRAY_BYTES:
            raise ValueError(f"'{name}' is over {MAX_ARRAY_BYTES >> 30} GB")
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with atomic_path(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                if isinstance(values, Batches):
                    header = {"descr": "<f4", "fortran_order": False, "shape": values.shape}
                    np.lib.format.write_array_header_1_0(member, header)
                    for part in values.parts:
                        member.write(np.ascontiguousarray(part, "<f4").data.cast("B"))
                else:
                    np.lib.format.write_array(member, np.asarray(values), allow_pickle=False)


def _read_member(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(f"{name}.npy") as member:
        return read_array(member, name)
