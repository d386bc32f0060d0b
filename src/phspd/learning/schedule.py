"""How, how long and where a network is trained. Importing this needs no torch."""

import math
from dataclasses import dataclass
from typing import Literal

Precision = Literal["auto", "32", "bf16"]
_WARM_UP = 0.03


@dataclass(frozen=True)
class Schedule:
    learning_rate: float
    batch_size: int
    """Of all processes together."""
    epochs: int
    """The length when there is no other budget."""
    decay: float | Literal["cosine"] = 1.0
    """The share of the budget after which the rate drops to a tenth, or a warm-up and a cosine."""
    optimizer: Literal["Adam", "AdamW", "RMSprop", "Muon"] = "Adam"
    weight_decay: float = 0.0

    def rate_at(self, progress: float) -> float:
        if self.decay == "cosine":
            warmth = min(0.1 + progress / _WARM_UP, 1)
            return self.learning_rate * warmth * (1 + math.cos(math.pi * progress)) / 2
        return self.learning_rate * (0.1 if progress >= self.decay else 1)


@dataclass(frozen=True)
class Budget:
    """Training ends with whichever is spent first."""

    steps: float = math.inf
    seconds: float = math.inf

    def progress(self, steps: int, seconds: float) -> float:
        return min(max(steps / self.steps, seconds / self.seconds), 1.0)


@dataclass(frozen=True)
class Hardware:
    devices: int = 1
    """GPUs on each machine, or processes if training is on the CPU."""
    nodes: int = 1
    precision: Precision = "auto"
    """`auto` mixes in bfloat16 on a GPU or processor that has it."""
