import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

from phspd.errors import PhspdError
from phspd.learning import trainer
from phspd.learning.blocks import conv_block
from phspd.learning.lesson import Lesson
from phspd.learning.network import Frozen, Network
from phspd.learning.schedule import Budget, Hardware, Schedule
from phspd.learning.weights import read_tensors, restore, write_tensors

CPU = torch.device("cpu")


class Toy(Network):
    def __init__(self, noisy=True):
        super().__init__()
        noise = [conv_block(2, 2), nn.Dropout(0.3)] if noisy else []
        self.layers = nn.Sequential(*noise, nn.Conv2d(2, 2, 3, padding=1))

    def forward(self, batch):
        return {"y": self.layers(batch["x"])}

    def losses(self, outputs, batch):
        return {"y": (outputs["y"] - batch["y"]).square().mean()}


def toy_lesson(folder, steps=12, noisy=True, **changes):
    torch.manual_seed(0)
    examples = [{"x": x, "y": 2 * x} for x in torch.randn(10, 2, 4, 4)]
    schedule, weights = Schedule(0.05, 4, 1, "cosine"), folder / "toy.safetensors"
    return replace(Lesson(Toy(noisy), examples, [], schedule, Budget(steps), weights), **changes)


def fit(lesson, **hardware):
    return trainer.fit(lesson, CPU, Hardware(**{"precision": "32", **hardware}))


def jitter(batch):
    return batch | {"x": batch["x"] + 0.1 * torch.randn_like(batch["x"])}


@pytest.mark.parametrize("optimizer", ["Adam", "AdamW", "RMSprop", "Muon"])
def test_an_interrupted_run_ends_with_the_very_same_weights(optimizer, tmp_path, monkeypatch):
    schedule = Schedule(0.05, 4, 1, "cosine", optimizer, weight_decay=0.01)
    whole = toy_lesson(tmp_path / "whole", augment=jitter, schedule=schedule)
    fit(whole)

    monkeypatch.setattr(trainer, "CHECKPOINT_INTERVAL_S", 0)
    steps_left = iter(range(7))

    def failing(batch):
        if next(steps_left, None) is None:
            raise PhspdError("The power failed.")
        return jitter(batch)

    with pytest.raises(PhspdError, match="power"):
        fit(toy_lesson(tmp_path, augment=failing, schedule=schedule))
    seen = []
    resumed = toy_lesson(tmp_path, augment=lambda b: seen.append(b) or jitter(b), schedule=schedule)
    assert fit(resumed).steps == 12
    assert len(seen) == 5
    torch.testing.assert_close(
        read_tensors(resumed.weights)[0], read_tensors(whole.weights)[0], rtol=0, atol=0
    )


@pytest.mark.skipif(sys.platform == "win32", reason="Lightning handles no signals there")
def test_a_job_that_is_told_to_stop_saves_its_step_and_fails(tmp_path):
    lesson = toy_lesson(tmp_path, augment=lambda b: signal.raise_signal(signal.SIGTERM) or b)
    with pytest.raises(PhspdError, match="same command"):
        fit(lesson)
    assert read_tensors(lesson.checkpoint)[1]["tally"]["steps"] == 1


def test_two_processes_learn_what_one_does(tmp_path):
    script = tmp_path / "pair.py"
    script.write_text(
        "import os, pathlib, sys\n"
        f"sys.path[:0] = {sys.path!r}\n"
        "from tests.learning.test_trainer import fit, toy_lesson\n"
        "folder = pathlib.Path(__file__).parent\n"
        "for stage in 'ab':\n"
        "    fit(toy_lesson(folder / stage, noisy=False), devices=2)\n"
        "(folder / f'rank{os.environ[\"LOCAL_RANK\"]}').touch()\n"
    )
    loopback = {"MASTER_ADDR": "127.0.0.1"} | (
        {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    )
    subprocess.run([sys.executable, script], check=True, env=os.environ | loopback, timeout=300)
    alone = toy_lesson(tmp_path / "alone", noisy=False)
    fit(alone)
    assert (tmp_path / "rank0").exists()
    for stage in "ab":
        together = read_tensors(tmp_path / stage / "toy.safetensors")[0]
        torch.testing.assert_close(together, read_tensors(alone.weights)[0], atol=1e-4, rtol=0)


def test_every_epoch_holds_every_example_once_wherever_it_is_entered(tmp_path):
    lesson = toy_lesson(tmp_path)
    whole = list(islice(lesson.batches(0, 0, 1), 10))
    rows = [row for batch in whole for row in batch]
    assert all(sorted(rows[start : start + 10]) == list(range(10)) for start in (0, 10, 20, 30))
    assert rows[:10] != rows[10:20]
    halves = zip(*(islice(lesson.batches(3, rank, 2), 7) for rank in (0, 1)), strict=True)
    assert [first + second for first, second in halves] == whole[3:]


def test_validation_keeps_the_best_weights_and_not_the_last(tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "_FEWEST_STEPS_BETWEEN_VALIDATIONS", 1)
    lesson = toy_lesson(tmp_path, noisy=False)
    contrary = [{"x": each["x"], "y": -each["y"]} for each in lesson.examples]
    fit(replace(lesson, validation=contrary))
    assert read_tensors(lesson.weights)[1]["tally"]["steps"] == 1
    logged = EventAccumulator(str(tmp_path / "logs" / "toy")).Reload().Scalars("validation")
    assert logged[-1].step == 12
    assert logged[-1].value > logged[0].value


def test_minutes_end_training_and_are_remembered(tmp_path, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(trainer, "clock", lambda: now[0])

    def ten_seconds(batch):
        now[0] += 10
        return batch

    for seconds, steps in ((45, 5), (45, 5), (80, 8)):
        lesson = toy_lesson(tmp_path, budget=Budget(seconds=seconds), augment=ten_seconds)
        assert fit(lesson).steps == steps
    assert now[0] == 80


def test_mixed_precision_narrows_the_network_and_not_the_loss(tmp_path):
    lesson, kinds = toy_lesson(tmp_path, steps=1), []
    lesson.network.layers.register_forward_hook(lambda *a: kinds.append(a[2].dtype))
    losses = lesson.network.losses
    lesson.network.losses = lambda o, b: kinds.append(o["y"].dtype) or losses(o, b)
    fit(lesson, precision="bf16")
    assert kinds == [torch.bfloat16, torch.float32]


def test_a_frozen_stage_does_not_change(tmp_path):
    lesson = toy_lesson(tmp_path, steps=3)
    first = lesson.network.layers[0] = Frozen(lesson.network.layers[0])
    before = {name: values.clone() for name, values in first.state_dict().items()}
    fit(lesson)
    torch.testing.assert_close(first.state_dict(), before, rtol=0, atol=0)


def test_a_run_that_diverges_stops_and_saves_nothing(tmp_path):
    lesson = toy_lesson(tmp_path, augment=lambda batch: batch | {"x": batch["x"] / 0})
    with pytest.raises(PhspdError, match="lower learning rate"):
        fit(lesson)
    assert not list(tmp_path.glob("*.safetensors"))


def test_weights_that_cannot_be_used_are_refused(tmp_path):
    path = tmp_path / "toy.safetensors"
    with pytest.raises(PhspdError, match="did not finish"):
        read_tensors(path)
    write_tensors(path, Toy().state_dict(), {})
    with pytest.raises(PhspdError, match="another network"):
        restore(Toy(noisy=False), read_tensors(path)[0], path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(PhspdError, match="damaged"):
        read_tensors(path)
    write_tensors(path, {}, {"version": 2})
    with pytest.raises(PhspdError, match="Upgrade"):
        read_tensors(path)


def test_a_checkpoint_of_the_first_release_resumes(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "stored" / "weights_v1", tmp_path / "old")
    old, new = (toy_lesson(tmp_path / name, steps=6, noisy=False) for name in ("old", "new"))
    assert read_tensors(old.weights)[1]["tally"]["steps"] == 3
    for lesson in (old, new):
        fit(replace(lesson, schedule=Schedule(0.05, 4, 1)))
    torch.testing.assert_close(old.network.state_dict(), new.network.state_dict())
