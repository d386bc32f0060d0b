"""A person's mask, as a user saved it."""

from pathlib import Path

import numpy as np

from phspd.errors import PhspdError
from phspd.storage.images import read_image

_MOST_GREY = 0.3


def read_person_mask(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """`shape` is its image's rows and columns."""
    values = read_image(path, upright=True).max(axis=2)
    if values.shape != shape:
        raise PhspdError(
            f"{path} is {values.shape[1]}x{values.shape[0]}, and its image is "
            f"{shape[1]}x{shape[0]}. Save the mask at the image's size, the same way up."
        )
    top = int(values.max())
    mask, grey = values > top / 2, (values > 0.15 * top) & (values < 0.85 * top)
    is_background = mask[[0, 0, -1, -1], [0, -1, 0, -1]].all()
    if not mask.any() or is_background or grey.sum() > _MOST_GREY * mask.sum():
        raise PhspdError(f"{path} is not a mask. Save the person in white on a black background.")
    return mask
