"""Silhouettes of closed meshes, many at once. Without depth they cost a tenth of a rendering."""

import numba
import numpy as np


@numba.njit(cache=True, nogil=True)
def fill_silhouettes(pixels: np.ndarray, faces: np.ndarray, size: int) -> np.ndarray:
    """(N, size, size) masks from the (N, 2, V) columns and rows of each mesh's vertices.

    Along a row, each face that is turned to the camera adds one at its left edge and takes it away
    at its right one.
    """
    masks = np.empty((len(pixels), size, size), np.bool_)
    steps = np.empty((size, size + 1), np.int32)
    for n in range(len(pixels)):
        x, y, steps[:] = pixels[n, 0], pixels[n, 1], 0
        below = np.minimum(np.maximum(np.ceil(y), 0), size).astype(np.int32)
        for f in range(len(faces)):
            a, b, c = faces[f, 0], faces[f, 1], faces[f, 2]
            if (x[b] - x[a]) * (y[c] - y[a]) >= (x[c] - x[a]) * (y[b] - y[a]):
                continue
            for start, end in ((a, b), (b, c), (c, a)):
                # Always from the top, so that the two faces of an edge cancel exactly.
                top, bottom, step = (start, end, 1) if y[start] < y[end] else (end, start, -1)
                for row in range(below[top], below[bottom]):
                    column = x[top] + (row - y[top]) / (y[bottom] - y[top]) * (x[bottom] - x[top])
                    steps[row, int(min(max(column + 1, 0), size))] += step
        for row in range(size):
            layers = 0
            for column in range(size):
                layers += steps[row, column]
                masks[n, row, column] = layers > 0
    return masks
