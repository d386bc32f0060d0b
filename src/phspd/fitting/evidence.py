"""What the cameras saw of the subject in T frames from C viewpoints, as the solver reads it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields

import torch
from torch import Tensor


@dataclass(frozen=True)
class Evidence:
    """Everything is in the world frame. A view that a frame lacks has no weight anywhere."""

    times: Tensor
    """(T,) float64 seconds at which the labels hold."""
    offsets: Tensor
    """(T, C) seconds from the label's time to each view's."""
    offset_spreads: Tensor
    """(T, C) seconds by which an offset may be wrong; 0 where the view has a timestamp."""
    viewpoints: Tensor
    """(T, C, 3)"""
    points: Tensor
    """(T, C, 3, N) on the person, in an order in which every prefix covers the whole person."""
    point_weights: Tensor
    """(T, C, N) from 0 to 1: less for a view that sees little of the person."""
    clearance: Tensor
    """(T, C, G, G) depth up to which the view saw empty space around the person; 0 if unknown."""
    clearance_projection: Tensor
    """(T, C, 3, 4) from world points to (column z, row z, z) in `clearance`."""
    keypoints: Tensor
    """(T, C, K, 3)"""
    keypoint_axes: Tensor
    """(T, C, K, 3, 3) rows are directions divided by the keypoint's standard error along them."""
    fused_keypoints: Tensor
    """(T, K, 3) from all views together, for the first guess."""
    fused_confidence: Tensor
    """(T, K) from 0 to 1."""

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, frames: slice | Tensor) -> "Evidence":
        return self._map(lambda name: getattr(self, name)[frames])

    def to(self, device: torch.device) -> "Evidence":
        return self._map(lambda name: getattr(self, name).to(device))

    @staticmethod
    def join(parts: Sequence["Evidence"]) -> "Evidence":
        return Evidence._map(lambda name: torch.cat([getattr(part, name) for part in parts]))

    @staticmethod
    def _map(field_named: Callable[[str], Tensor]) -> "Evidence":
        return Evidence(*(field_named(field.name) for field in fields(Evidence)))
