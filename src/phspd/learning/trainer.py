"""The one trainer. This is the only module that imports Lightning."""

import logging
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import lightning
import numpy as np
import torch
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.strategies import DDPStrategy
from torch import Tensor
from torch.utils.data import DataLoader, default_collate

from phspd.cores import usable_cores
from phspd.errors import PhspdError
from phspd.learning.lesson import Lesson, Tally, resume, save_checkpoint
from phspd.learning.muon import Muon
from phspd.learning.network import (
    Batch,
    full_precision,
    has_fast_bfloat16,
    lay_out_for_speed,
    to_device,
    trainable,
)
from phspd.learning.schedule import Hardware
from phspd.learning.weights import read_tensors, restore, save_weights
from phspd.progress import progress

clock = time.monotonic
"""Budgets go by it. On a busy machine `time.process_time` compares methods more fairly."""
CHECKPOINT_INTERVAL_S = 120.0
_VALIDATIONS = 20
_FEWEST_STEPS_BETWEEN_VALIDATIONS = 250
_LOG_INTERVAL_STEPS = 20
_PREPARING_EXAMPLES = 64
_MOST_WORKERS = 8


def fit(
    lesson: Lesson, device: torch.device, hardware: Hardware, show_progress: bool = False
) -> Tally:
    """Train until the budget is spent, going on from any checkpoint.

    The network is left on the CPU, with the weights that did best in validation.
    """
    network, count = lesson.network, len(lesson.examples)
    rows = np.unique(np.linspace(0, count - 1, _PREPARING_EXAMPLES).astype(int)).tolist()
    network.prepare(default_collate([lesson.examples[row] for row in rows]), count)
    tally, optimizer_state = resume(lesson)
    if lesson.budget.progress(tally.steps, tally.seconds) < 1:
        lay_out_for_speed(network)
        with _quiet_lightning():
            trainer = _make_trainer(lesson, device, hardware)
            shown = show_progress and trainer.is_global_zero
            with progress(f"Training {lesson.weights.stem} (%)", 100, shown) as advance:
                trainer.fit(_Module(lesson, tally, optimizer_state, advance).train())
    restore(network.cpu().eval(), read_tensors(lesson.weights)[0], lesson.weights)
    return tally


def _make_trainer(lesson: Lesson, device: torch.device, hardware: Hardware) -> lightning.Trainer:
    on_gpu = device.type == "cuda"
    if on_gpu and hardware.devices > torch.cuda.device_count():
        raise PhspdError(
            f"This machine has {torch.cuda.device_count()} GPUs, not {hardware.devices}. "
            "Ask for fewer devices."
        )
    suits = has_fast_bfloat16(device)
    mixed = hardware.precision == "bf16" or (hardware.precision == "auto" and suits)
    is_shared = hardware.devices * hardware.nodes > 1
    return lightning.Trainer(
        accelerator=device.type,
        devices=hardware.devices,
        num_nodes=hardware.nodes,
        strategy=DDPStrategy(find_unused_parameters=True) if is_shared else "auto",
        precision="bf16-mixed" if mixed else "32-true",
        logger=TensorBoardLogger(
            lesson.weights.parent, "logs", lesson.weights.stem, default_hp_metric=False
        ),
        max_epochs=1,
        use_distributed_sampler=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )


class _Module(lightning.LightningModule):
    def __init__(
        self,
        lesson: Lesson,
        tally: Tally,
        optimizer_state: dict[int, Batch],
        advance: Callable[[int], None],
    ):
        super().__init__()
        self.lesson, self.network, self.tally = lesson, lesson.network, tally
        self._optimizer_state, self._advance, self._shown = optimizer_state, advance, 0

    @property
    def _progress(self) -> float:
        return self.lesson.budget.progress(self.tally.steps, self.tally.seconds)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        schedule, parameters = self.lesson.schedule, trainable(self.network)
        fastest = {"foreach" if schedule.optimizer == "RMSprop" else "fused": True}
        kind: Any = (
            Muon if schedule.optimizer == "Muon" else getattr(torch.optim, schedule.optimizer)
        )
        optimizer = kind(parameters, weight_decay=schedule.weight_decay, **fastest)
        # A fused step walks raw memory, so each moment must be laid out as its parameter is.
        for index, state in self._optimizer_state.items():
            for name in state.keys() - {"step"}:
                state[name] = torch.empty_like(parameters[index]).copy_(state[name])
        optimizer.load_state_dict(optimizer.state_dict() | {"state": self._optimizer_state})
        return optimizer

    def train_dataloader(self) -> DataLoader:
        examples: Any = self.lesson.examples
        spare_cores = usable_cores() // self.trainer.num_devices - 1
        return DataLoader(
            examples,
            batch_sampler=self.lesson.batches(
                self.tally.steps, self.global_rank, self.trainer.world_size
            ),
            num_workers=0
            if isinstance(examples, list)
            else min(max(spare_cores, 0), _MOST_WORKERS),
        )

    def on_train_start(self) -> None:
        self._saved_at = self._ready_at = clock()

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        self.tally.waiting_seconds += clock() - self._ready_at
        key = self.lesson.seed, self.tally.steps, self.global_rank
        torch.manual_seed(int(np.random.SeedSequence(key).generate_state(1)[0]))
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = self.lesson.schedule.rate_at(self._progress)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        if self.lesson.augment is not None:
            batch = full_precision(self.lesson.augment)(batch)
        losses = full_precision(self.network.losses)(self.network(batch), batch)
        total = torch.stack(list(losses.values())).sum()
        if self.tally.steps % _LOG_INTERVAL_STEPS == 0:
            self._record({f"loss/{name}": loss for name, loss in losses.items()} | {"loss": total})
        return total

    def on_train_batch_end(self, outputs: Any, batch: Batch, batch_idx: int) -> None:
        tally, strategy = self.tally, self.trainer.strategy
        if not outputs["loss"].isfinite():
            raise PhspdError(
                f"The loss of {self.lesson.weights.stem} is not a number at step {tally.steps}. "
                "Train into a new folder with a lower learning rate."
            )
        tally.steps += 1
        # All processes go by the first one's clock, so that they stop at the same step.
        tally.seconds += strategy.broadcast(clock() - self._ready_at)
        is_over, is_stopped = self._progress >= 1, self.trainer.received_sigterm
        is_due = (
            tally.steps - tally.validated_step >= _FEWEST_STEPS_BETWEEN_VALIDATIONS
            and self._progress - tally.validated_progress >= 1 / _VALIDATIONS
        )
        if self.trainer.is_global_zero:
            if is_over or is_due:
                self._validate()
            is_stale = clock() - self._saved_at >= CHECKPOINT_INTERVAL_S
            if is_over or is_due or is_stale or is_stopped:
                save_checkpoint(self.lesson, self.trainer.optimizers[0], tally)
                self._saved_at = clock()
        if is_stopped:
            # Lightning would exit with success, and a script would go on to score the run.
            raise PhspdError("Training was stopped. Run the same command to go on.")
        if is_over:
            strategy.barrier()
            self.trainer.should_stop = True
        self._advance(int(100 * self._progress) - self._shown)
        self._shown, self._ready_at = int(100 * self._progress), clock()

    def _validate(self) -> None:
        """Keep these weights if they are the best so far, or if there is nothing to judge by."""
        lesson, tally = self.lesson, self.tally
        tally.validated_step, tally.validated_progress = tally.steps, self._progress
        if len(lesson.validation):
            error = self._mean_error(lesson.validation)
            self._record({"validation": error})
            if tally.best_error is not None and not error < tally.best_error:
                return
            tally.best_error = error if np.isfinite(error) else None
        save_weights(lesson.weights, self.network, {**lesson.details, "tally": asdict(tally)})

    @torch.no_grad()
    def _mean_error(self, examples: Sequence[Batch]) -> float:
        network, total = self.network.eval(), 0.0
        for batch in DataLoader(examples, self.lesson.schedule.batch_size):  # type: ignore[arg-type]
            batch = to_device(batch, self.device)
            total += float(network.error(network(batch), batch)) * len(next(iter(batch.values())))
        network.train()
        return total / len(examples)

    def _record(self, values: dict[str, Any]) -> None:
        assert self.logger is not None
        self.logger.log_metrics(values, self.tally.steps)


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Its notes and tips are about choices that the user has not made."""
    loggers = [logging.getLogger(f"lightning.{name}") for name in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        try:
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
