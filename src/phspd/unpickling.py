"""Read other people's pickles as plain data, without running anything that they name."""

import _codecs
import io
import math
import pickle
import zlib
from collections import OrderedDict
from pathlib import Path
from typing import IO, Any

import numpy as np

from phspd.errors import PhspdError
from phspd.files import require_size

MAX_PICKLE_BYTES = 1 << 30
_ZLIB_START = b"\x78"
"""How joblib's compressed files begin, and no pickle does."""


class Inert:
    """Stands in for an object of a class that is never imported, and keeps its attributes."""

    class_name = ""
    state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


def read_pickle(path: Path, inert: tuple[str, ...] = (), max_bytes: int = MAX_PICKLE_BYTES) -> Any:
    """Load containers, numbers, text and numpy arrays from a Python 2 or 3 pickle, or joblib's.

    Objects from the packages in `inert`, such as "chumpy", come back as `Inert`. Any other class
    or function is refused.
    """
    try:
        require_size(path, max_bytes)
        content = path.read_bytes()
        if content.startswith(_ZLIB_START):
            content = zlib.decompressobj().decompress(content, max_bytes)
        return _finished(_DataUnpickler(io.BytesIO(content), path, inert).load(), {})
    except PhspdError:
        raise
    except OSError as error:
        raise PhspdError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise PhspdError(
            f"{path} is damaged or is not a pickle ({error}). Get a fresh copy."
        ) from error


# numpy's own constructors would let a file choose raw object pointers, so these replace them.
class _ElementType:
    def __init__(self, code: str, *_: object) -> None:
        self.dtype = np.dtype(code)
        if self.dtype.kind not in "biufcSU":
            raise ValueError(f"arrays of type {code} are not read")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


def _from_bytes(raw: Any, element: _ElementType, shape: Any, order: Any = "C") -> np.ndarray:
    raw = raw.encode("latin1") if isinstance(raw, str) else raw
    values = np.frombuffer(raw, element.dtype).reshape(shape, order=order)
    return values.astype(element.dtype.newbyteorder("="), order="C")


class _PendingArray:
    def __init__(self, *_: object) -> None:
        self.values = np.empty(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, element, column_major, raw = state[-4:]
        self.values = _from_bytes(raw, element, shape, "F" if column_major else "C")


class _JoblibArray(_PendingArray):
    """Its values follow its description in the file, outside the pickle's own instructions."""

    file: IO[bytes]

    def __setstate__(self, state: Any) -> None:
        if state.get("numpy_array_alignment_bytes") is not None:
            self.file.read(self.file.read(1)[0])
        element, shape = state["dtype"], state["shape"]
        raw = self.file.read(math.prod(shape) * element.dtype.itemsize)
        self.values = _from_bytes(raw, element, shape, state["order"])


def _new_inert(kind: type[Inert], *_: object) -> Inert:
    return Inert.__new__(kind)


_ALLOWED: dict[str, Any] = {
    "numpy.ndarray": _PendingArray,
    "numpy.dtype": _ElementType,
    "numpy.core.multiarray._reconstruct": _PendingArray,
    "numpy.core.multiarray.scalar": lambda element, raw: _from_bytes(raw, element, ())[()],
    "numpy.core.numeric._frombuffer": _from_bytes,
    "_codecs.encode": lambda text, _: _codecs.encode(text, "latin1"),
    "collections.OrderedDict": OrderedDict,
    "copyreg._reconstructor": _new_inert,
    "builtins.bytes": lambda: b"",
    "builtins.object": object,
    "builtins.set": set,
    "builtins.frozenset": frozenset,
}
_RENAMED = {"__builtin__": "builtins", "copy_reg": "copyreg"}


class _DataUnpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], path: Path, inert: tuple[str, ...]) -> None:
        super().__init__(file, encoding="latin1")
        self._file, self._path = file, path
        self._inert = tuple(f"{package}." for package in inert)

    def find_class(self, module: str, name: str) -> Any:
        module = _RENAMED.get(module, module).replace("numpy._core", "numpy.core")
        full_name = f"{module}.{name}"
        if full_name in _ALLOWED:
            return _ALLOWED[full_name]
        if full_name == "joblib.numpy_pickle.NumpyArrayWrapper":
            return type("JoblibArray", (_JoblibArray,), {"file": self._file})
        if full_name.startswith(self._inert):
            return type("Inert", (Inert,), {"class_name": full_name})
        raise PhspdError(
            f"{self._path} asks for {full_name!r}, which is not plain data and could run code, "
            "so it was not loaded. Check that it is the right file."
        )


def _finished(value: Any, seen: dict[int, tuple[Any, Any]]) -> Any:
    """`value` with its pending arrays replaced. Shared parts are visited once."""
    if isinstance(value, _PendingArray):
        return value.values
    if id(value) in seen:
        return seen[id(value)][1]
    result = value
    if isinstance(value, Inert):
        seen[id(value)] = value, value
        value.state = _finished(value.state, seen)
    elif isinstance(value, dict):
        result = {key: _finished(item, seen) for key, item in value.items()}
    elif isinstance(value, list | tuple):
        result = type(value)(_finished(item, seen) for item in value)
    seen[id(value)] = value, result
    return result
