"""Teach a method a few frames by heart, with the real trainer and no augmentation or dropout."""

import torch
from torch.utils.data import default_collate

from phspd.benchmark.method import Run
from phspd.benchmark.predicting import observe
from phspd.benchmark.registry import find_method
from phspd.benchmark.splits import select_part
from phspd.learning.lesson import Lesson
from phspd.learning.schedule import Budget, Hardware, Schedule
from phspd.learning.trainer import fit
from phspd.learning.weights import save_weights
from phspd.storage.dataset.reader import Dataset
from tests.benchmark.micro import micro_dataset


def overfit(name, folder, steps, rate=0.02, frames=2, optimizer="Muon", **options):
    """The loaded method, the samples that it learned, and its predictions of them."""
    kind = find_method(name)
    method = kind(Run(folder, {**kind.defaults, "preset": "tiny", **options}, gpu=False))
    method.size = 64
    chosen = select_part(Dataset(micro_dataset()), "train").subset(slice(0, 4 * frames, 4))
    torch.manual_seed(0)
    for stage in method.stages():
        for part in stage.network.modules():
            if isinstance(part, torch.nn.Dropout):
                part.p = 0
        examples = method.examples(stage, chosen)
        weights = folder / f"{stage.name}.safetensors"
        schedule = Schedule(rate, frames, 1, "cosine", optimizer)
        lesson = Lesson(
            stage.network, examples, [], schedule, Budget(steps), weights, details={"size": 64}
        )
        fit(lesson, torch.device("cpu"), Hardware(precision="32"))
        _settle_batch_norms(stage.network, default_collate(list(examples)))
        save_weights(weights, stage.network, lesson.details)
    method.load()
    samples = list(chosen)
    seen = [observe(sample, method.view, method.given) for sample in samples]
    return method, samples, list(method.predict(seen))


@torch.no_grad()
def _settle_batch_norms(network, batch):
    """Running variances are unbiased and lag, and over so few values either matters."""

    def take_statistics(norm, inputs):
        variance, mean = torch.var_mean(inputs[0], (0, 2, 3), correction=0)
        norm.running_var.copy_(variance)
        norm.running_mean.copy_(mean)

    norms = [part for part in network.modules() if isinstance(part, torch.nn.BatchNorm2d)]
    hooks = [norm.register_forward_pre_hook(take_statistics) for norm in norms]
    network.eval()(batch)
    for hook in hooks:
        hook.remove()
