"""What the trainer needs of a network."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, Self, TypeVar

import torch
from torch import Tensor, nn

Batch = dict[str, Tensor]
"""Named tensors whose first axis runs over examples. One example has no such axis."""
Function = TypeVar("Function", bound=Callable[..., Any])
AIDS = "aids"
"""A submodule of this name serves training alone: it is in checkpoints, and not in the weights."""


class Network(nn.Module):
    """`forward(batch)` gives a `Batch` of outputs, and reads only what is known at prediction."""

    def prepare(self, sample: Batch, count: int) -> None:
        """Called before training, with some of the `count` examples, to set starting values."""

    def losses(self, outputs: Batch, batch: Batch) -> Batch:
        """Weighted scalars, whose sum is minimised. It runs in full precision."""
        raise NotImplementedError

    def error(self, outputs: Batch, batch: Batch) -> Tensor:
        """The batch's mean error, by which validation chooses the weights to keep."""
        return torch.stack(list(self.losses(outputs, batch).values())).sum()


class Frozen(nn.Module):
    """An earlier stage inside a later one. Neither its weights nor its batch norms change."""

    def __init__(self, network: nn.Module):
        super().__init__()
        self.network = network

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    @torch.no_grad()
    def forward(self, *inputs: Any) -> Any:
        return self.network(*inputs)


def trainable(network: nn.Module) -> list[nn.Parameter]:
    """The parameters outside any `Frozen`."""
    parts = (part for part in network.modules() if isinstance(part, Frozen))
    frozen = {parameter for part in parts for parameter in part.parameters()}
    return [parameter for parameter in network.parameters() if parameter not in frozen]


def full_precision(function: Function) -> Function:
    """Geometry needs more digits than mixed precision has."""

    def widened(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {name: widened(each) for name, each in value.items()}
        is_narrow = isinstance(value, Tensor) and value.dtype in (torch.bfloat16, torch.float16)
        return value.float() if is_narrow else value

    @wraps(function)
    def wrapped(*arguments: Any) -> Any:
        device = "cuda" if torch.is_autocast_enabled("cuda") else "cpu"
        with torch.autocast(device, enabled=False):
            return function(*map(widened, arguments))

    return wrapped  # type: ignore[return-value]


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def to_device(batch: Batch, device: torch.device) -> Batch:
    return {name: values.to(device, non_blocking=True) for name, values in batch.items()}


def as_planes(maps: Tensor) -> Tensor:
    """A convolution's few outputs in 32 bits, channels first: sums over them are much faster."""
    return maps.to(torch.float32, memory_format=torch.contiguous_format).contiguous()


def lay_out_for_speed(network: nn.Module) -> None:
    """Channels last, which both CPUs and GPUs convolve faster."""
    for part in network.modules():
        if isinstance(part, nn.Conv2d | nn.ConvTranspose2d):
            part.weight.data = part.weight.data.contiguous(memory_format=torch.channels_last)
