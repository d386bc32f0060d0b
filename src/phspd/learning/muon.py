"""Muon (Jordan et al., 2024), for convolutions too, which torch's own does not take."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from phspd.learning.network import has_fast_bfloat16

_MOMENTUM = 0.9
_ADAM_RMS = 0.2
"""Steps are made as large as Adam's usually are, so that one learning rate serves both."""
_QUINTIC, _ROUNDS = (3.4445, -4.7750, 2.0315), 4


class Muon(torch.optim.AdamW):
    """Matrices and filters step equally far along each axis of their momentum; others by AdamW."""

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                for weight in group["params"]:
                    if weight.grad is not None and weight.ndim in (2, 4):
                        self._move(weight, weight.grad, group["lr"], group["weight_decay"])
                        weight.grad = None
        super().step()
        return loss

    def _move(self, weight: Tensor, gradient: Tensor, rate: float, decay: float) -> None:
        state = self.state[weight]
        if not state:
            state |= {"step": torch.zeros(()), "exp_avg": torch.zeros_like(weight)}
        ahead = gradient.lerp(state["exp_avg"].lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)
        # With the inputs last, a filter's rows need no copy.
        ahead = ahead.movedim(1, -1)
        matrix = orthogonalised(ahead.flatten(1))
        size = rate * _ADAM_RMS * max(matrix.shape) ** 0.5
        weight.mul_(1 - rate * decay).sub_(matrix.reshape(ahead.shape).movedim(-1, 1), alpha=size)


def orthogonalised(matrix: Tensor) -> Tensor:
    """The same singular vectors, with all but the faintest values brought near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    x, (a, b, c) = matrix / (matrix.norm() + 1e-12), _QUINTIC
    if has_fast_bfloat16(x.device):
        x = x.bfloat16()
    for _ in range(_ROUNDS):
        gram = x @ x.T
        x = x.addmm(gram.addmm(gram, gram, beta=b, alpha=c), x, beta=a)
    return x
