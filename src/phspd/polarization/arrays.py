"""The little that lets one formula serve numpy arrays and torch tensors."""

import sys
from typing import Any

import numpy as np


def library_of(array: Any) -> Any:
    """`torch` for a tensor, else `numpy`. The two spell the functions used here alike."""
    torch = sys.modules.get("torch")
    return torch if torch is not None and isinstance(array, torch.Tensor) else np


def planes(image: Any) -> list[Any]:
    """The (..., H, W) planes of a (..., C, H, W) image."""
    return [image[..., index, :, :] for index in range(image.shape[-3])]


def stack_planes(*parts: Any) -> Any:
    return library_of(parts[0]).stack(parts, -3)


def as_float(image: Any) -> Any:
    """Whole numbers would wrap round when added or subtracted."""
    if isinstance(image, np.ndarray):
        return image if image.dtype.kind == "f" else image.astype(np.float32)
    return image if image.is_floating_point() else image.float()
