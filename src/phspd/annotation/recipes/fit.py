"""What a recipe gives."""

from dataclasses import dataclass

import numpy as np

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Fit:
    betas: np.ndarray
    clothing: np.ndarray | None
    per_frame: Arrays
    """`pose`, `transl`, `joints`, each depth view's `offsets`, and the measures of quality."""


def joined(parts: list[Arrays]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
