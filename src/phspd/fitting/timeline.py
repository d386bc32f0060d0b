"""The body between frames: a parabola through each frame and its two neighbours."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from phspd.fitting.parameters import minus

MAX_GAP_S = 0.25
"""Frames further apart than this say nothing about each other."""


@dataclass(frozen=True)
class Timeline:
    taps: Tensor
    """(T, 3) rows of the parameter table that each frame's parabola passes through."""
    basis: Tensor
    """(T, 3, 3) maps (1, dt, dt²) to weights on the taps."""
    acceleration: Tensor
    """(T, 3) weights on the taps; zero at the ends of a run of frames."""

    @staticmethod
    def of(times: np.ndarray, device: torch.device) -> "Timeline":
        frame = np.arange(len(times))
        steps = np.diff(times)
        starts = np.flatnonzero(np.r_[True, (steps > MAX_GAP_S) | (steps < 1e-4)])
        run = np.searchsorted(starts, frame, side="right") - 1
        first, last = starts[run], np.r_[starts[1:], len(times)][run] - 1
        taps = np.maximum(np.minimum(frame - 1, last - 2), first)[:, None] + np.arange(3)
        taps = np.minimum(taps, last[:, None])
        # A run of one or two frames gives a constant or a line.
        powers = np.arange(3)
        vandermonde = (times[taps] - times[:, None])[..., None] ** powers
        basis = np.linalg.pinv(vandermonde * (powers <= (last - first)[:, None, None]), rcond=1e-12)
        inner = (frame > first) & (frame < last)
        return Timeline(
            torch.as_tensor(taps, device=device),
            torch.as_tensor(basis, dtype=torch.float32, device=device),
            torch.as_tensor(2 * basis[:, 2] * inner[:, None], dtype=torch.float32, device=device),
        )

    def position(self, offsets: Tensor) -> Tensor:
        """(T, C, 3) weights that give the body (T, C) seconds after each frame."""
        return torch.stack([torch.ones_like(offsets), offsets, offsets**2], dim=-1) @ self.basis

    def velocity(self, offsets: Tensor) -> Tensor:
        slopes = [torch.zeros_like(offsets), torch.ones_like(offsets), 2 * offsets]
        return torch.stack(slopes, dim=-1) @ self.basis

    def differences(self, table: Tensor) -> Tensor:
        """(T, 3, SIZE): each tap minus its frame, which is among the table's first T rows."""
        return minus(table[self.taps], table[: len(self.taps), None])

    def trials(self, frames: Tensor) -> "Timeline":
        """For a table of one trial for each of `frames`, followed by the whole take held still."""
        taps = self.taps[frames]
        own = torch.arange(len(frames), device=frames.device)[:, None]
        return replace(
            self,
            taps=torch.where(taps == frames[:, None], own, taps + len(frames)),
            basis=self.basis[frames],
            acceleration=self.acceleration[frames],
        )
