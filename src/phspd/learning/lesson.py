"""One network's training: what it is made of, and the state from which it resumes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch

from phspd.learning.network import Batch, Network
from phspd.learning.schedule import Budget, Schedule
from phspd.learning.weights import read_tensors, restore, write_tensors


@dataclass(frozen=True, eq=False)
class Lesson:
    network: Network
    examples: Sequence[Batch]
    """A list is used from memory. Any other sequence is read by worker processes."""
    validation: Sequence[Batch]
    schedule: Schedule
    budget: Budget
    weights: Path
    """Where the best weights go. The checkpoint and the logs go beside them."""
    augment: Callable[[Batch], Batch] | None = None
    """It runs on the device, and draws from torch's generator, which is seeded for each step."""
    seed: int = 0
    details: Mapping[str, Any] = field(default_factory=dict)
    """The configuration to store with the weights."""

    @property
    def checkpoint(self) -> Path:
        return self.weights.with_suffix(".checkpoint.safetensors")

    def batches(self, first_step: int, rank: int, processes: int) -> Iterator[list[int]]:
        """One process's rows for each step. They depend on nothing but the seed and the step."""
        total, size = len(self.examples), max(self.schedule.batch_size // processes, 2)
        epoch, skipped = divmod(first_step * size * processes, total)
        rows = np.zeros(0, int)
        for each in count(epoch):
            rows = np.append(rows, np.random.default_rng([self.seed, each]).permutation(total))
            rows, skipped = rows[skipped:], 0
            while len(rows) >= size * processes:
                yield rows[rank * size :][:size].tolist()
                rows = rows[size * processes :]


@dataclass
class Tally:
    steps: int = 0
    seconds: float = 0.0
    """Of training steps and of waiting for their data. Validation and saving are not counted."""
    waiting_seconds: float = 0.0
    best_error: float | None = None
    validated_step: int = 0
    validated_progress: float = 0.0


def save_checkpoint(lesson: Lesson, optimizer: torch.optim.Optimizer, tally: Tally) -> None:
    tensors = {f"network/{name}": values for name, values in lesson.network.state_dict().items()}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": values for name, values in state.items()}
    write_tensors(lesson.checkpoint, tensors, {**lesson.details, "tally": asdict(tally)})


def resume(lesson: Lesson) -> tuple[Tally, dict[int, Batch]]:
    """Restore the network from any checkpoint. Also returns the optimizer's state."""
    if not lesson.checkpoint.exists():
        return Tally(), {}
    tensors, details = read_tensors(lesson.checkpoint)
    groups: dict[str, Batch] = {}
    for key, values in tensors.items():
        group, _, name = key.partition("/")
        groups.setdefault(group, {})[name] = values
    restore(lesson.network, groups.pop("network", {}), lesson.checkpoint)
    return Tally(**details["tally"]), {int(index): state for index, state in groups.items()}
