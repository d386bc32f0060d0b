"""One damped Gauss-Newton step for a run of frames, by preconditioned conjugate gradients.

A view sees the body between frames, so its residuals tie three frames together, and all views
share the shape. The matrix is kept as one block for each view and is never assembled.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from phspd.fitting.parameters import SIZE


@dataclass(frozen=True)
class Equations:
    taps: Tensor
    """(T, 3) frames; those from T on are held still."""
    view_weights: Tensor
    """(T, C, 3) on the taps."""
    view_blocks: Tensor
    """(T, C, D, D) over a view's pose, then the S shape components if they are free."""
    view_gradients: Tensor
    """(T, C, D)"""
    acceleration_weights: Tensor
    """(T, 3) on the taps."""
    smoothing: Tensor
    acceleration: Tensor
    frame_diagonal: Tensor
    frame_gradient: Tensor
    """(T, SIZE) each."""
    frame_precision: Tensor
    """(SIZE, SIZE)"""
    shape_precision: Tensor
    shape_gradient: Tensor

    def solve(self, iterations: int) -> tuple[Tensor, Tensor]:
        """The (T, SIZE) change of the frames and the (S,) change of the shape."""
        frames = len(self.taps)
        precondition = self._preconditioner()
        prior = torch.cat([self.frame_gradient.flatten(), self.shape_gradient])
        residual = (
            -self._to_unknowns(self.view_gradients, self.smoothing * self.acceleration) - prior
        )
        solution = torch.zeros_like(residual)
        direction = precondition(residual)
        progress = residual @ direction
        for _ in range(iterations):
            product = self._times(direction)
            length = progress / (direction @ product + 1e-20)
            solution += length * direction
            residual -= length * product
            scaled = precondition(residual)
            previous, progress = progress, residual @ scaled
            direction = scaled + progress / (previous + 1e-20) * direction
        return solution[: frames * SIZE].view(frames, SIZE), solution[frames * SIZE :]

    def at_views(self, change: Tensor, shape_change: Tensor) -> Tensor:
        """(T, C, D): the change as each view sees it."""
        poses = self.view_weights @ self._at_taps(change)
        return torch.cat([poses, shape_change.expand(*poses.shape[:2], -1)], dim=-1)

    def _at_taps(self, change: Tensor) -> Tensor:
        return torch.nn.functional.pad(change, (0, 0, 0, 1))[self.taps.clamp(max=len(change))]

    def _from_taps(self, per_tap: Tensor) -> Tensor:
        frames = len(per_tap)
        sums = per_tap.new_zeros(frames + 1, *per_tap.shape[2:])
        return sums.index_add_(0, self.taps.clamp(max=frames).flatten(), per_tap.flatten(0, 1))[:-1]

    def _to_unknowns(self, per_view: Tensor, per_acceleration: Tensor) -> Tensor:
        per_tap = self.view_weights.mT @ per_view[..., :SIZE]
        per_tap += self.acceleration_weights[..., None] * per_acceleration[:, None]
        return torch.cat([self._from_taps(per_tap).flatten(), per_view[..., SIZE:].sum((0, 1))])

    def _times(self, vector: Tensor) -> Tensor:
        change, shape_change = (
            vector[: self.frame_gradient.numel()],
            vector[self.frame_gradient.numel() :],
        )
        change = change.view(-1, SIZE)
        per_view = (self.at_views(change, shape_change)[..., None, :] @ self.view_blocks)[..., 0, :]
        acceleration = (self.acceleration_weights[..., None] * self._at_taps(change)).sum(1)
        own = change @ self.frame_precision + self.frame_diagonal * change
        prior = torch.cat([own.flatten(), self.shape_precision * shape_change])
        return self._to_unknowns(per_view, self.smoothing * acceleration) + prior

    @cached_property
    def factors(self) -> Tensor:
        """(T, SIZE, SIZE) Cholesky factors for each frame, with its neighbours and shape known."""
        tap_smoothing = self.acceleration_weights[..., None] ** 2 * self.smoothing[:, None]
        blocks = self._own_rows[..., :SIZE] + self.frame_precision
        blocks.diagonal(dim1=1, dim2=2).add_(self.frame_diagonal + self._from_taps(tap_smoothing))
        return torch.linalg.cholesky_ex(blocks).L

    @cached_property
    def _own_share(self) -> Tensor:
        """(T, C) how much of each view's block falls on its own frame."""
        own = self.taps == torch.arange(len(self.taps), device=self.taps.device)[:, None]
        return (self.view_weights * own[:, None]).sum(-1).clamp(min=0.7).square()

    @cached_property
    def _own_rows(self) -> Tensor:
        rows = self.view_blocks[:, :, :SIZE].flatten(2)
        return (self._own_share[:, None] @ rows).view(len(rows), SIZE, -1)

    def _preconditioner(self) -> Callable[[Tensor], Tensor]:
        """The exact inverse for frames that are not tied together, with the shape by Schur."""
        with_shape = self._own_rows[..., SIZE:]
        coupling = torch.cholesky_solve(with_shape, self.factors).flatten(0, 1)
        of_shape = self._own_share[..., None, None] * self.view_blocks[:, :, SIZE:, SIZE:]
        reduced = of_shape.sum((0, 1)) - with_shape.flatten(0, 1).T @ coupling
        shape_inverse = torch.linalg.inv_ex(reduced + self.shape_precision.diag()).inverse

        def precondition(vector: Tensor) -> Tensor:
            frames, shape = vector[: len(coupling)], vector[len(coupling) :]
            shape = shape_inverse @ (shape - frames @ coupling)
            frames = torch.cholesky_solve(frames.view(-1, SIZE, 1), self.factors)
            return torch.cat([frames.flatten() - coupling @ shape, shape])

        return precondition
