"""Checks of arrays that come from users' files. A `ValueError` says what is wrong."""

import numpy as np

LARGEST_VALUE = 1e9


def shaped(name: str, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """As floats. -1 in `shape` is any length, and a last (24, 3) may be flat, as SMPL has it."""
    if values.dtype.kind not in "fiu":
        raise ValueError(f"'{name}' does not hold numbers")
    if shape[-2:] == (24, 3) and values.shape[-1:] == (72,):
        values = values.reshape(*values.shape[:-1], 24, 3)
    fits = all(want in (-1, got) for want, got in zip(shape, values.shape, strict=False))
    if values.ndim != len(shape) or not fits:
        wanted = ", ".join("any" if size < 0 else str(size) for size in shape)
        raise ValueError(f"'{name}' has the shape {values.shape}, not ({wanted})")
    return values.astype(np.result_type(values.dtype, np.float32), copy=False)


def frame_numbers(values: np.ndarray) -> np.ndarray:
    numbers = shaped("frame", values, (-1,))
    if not are_finite(numbers).all() or (numbers % 1).any():
        raise ValueError("'frame' does not hold whole numbers")
    return values.astype(np.int64)


def are_finite(rows: np.ndarray) -> np.ndarray:
    """For each row. Values so large that their squares would overflow do not count as finite."""
    return (np.abs(rows) <= LARGEST_VALUE).all(axis=tuple(range(1, rows.ndim)))
