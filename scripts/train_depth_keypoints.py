"""Train the network behind `phspd annotate --keypoints depth`, on nothing but generated renders.

The defaults take about 70 minutes of one core. The shipped weights had nearly two such rounds.
"""

import argparse
import multiprocessing
import time
import zlib
from collections import deque
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

import torch
from safetensors.torch import load_file

from phspd.learning.depth_net import save_depth_net
from phspd.learning.depth_net_training import LOSS_NAMES, Samples, Trainer
from phspd.simulation.depth_samples import make_samples

PEAK_RATE = 2e-3
STEPS_PER_RENDER = 24
"""With no workers, when one core has to do both."""
REPORT_STEPS = 500


def rendered(workers: int, first_seed: int) -> Iterator[list[Samples]]:
    """Whatever has been finished since the last time, which may be nothing."""
    seeds = count(first_seed)
    while not workers:
        yield [make_samples(next(seeds))]
        yield from [[]] * STEPS_PER_RENDER
    with multiprocessing.get_context("spawn").Pool(workers, torch.set_num_threads, (1,)) as pool:
        jobs = deque(pool.apply_async(make_samples, (next(seeds),)) for _ in range(3 * workers))
        jobs[0].wait()
        while True:
            finished = []
            while jobs[0].ready():
                finished.append(jobs.popleft().get())
                jobs.append(pool.apply_async(make_samples, (next(seeds),)))
            yield finished


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="a .safetensors file")
    parser.add_argument("--start-from", type=Path, help="weights to continue, on fresh samples")
    parser.add_argument("--steps", type=int, default=27_000)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--capacity", type=int, default=60_000, help="samples kept, 42 kB each")
    parser.add_argument("--workers", type=int, default=0, help="processes that render, for a GPU")
    options = parser.parse_args()

    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    trainer = Trainer(device, options.capacity, options.batch)
    first_seed = 0
    if options.start_from:
        trainer.net.load_state_dict(load_file(options.start_from))
        first_seed = zlib.crc32(options.start_from.read_bytes())
    start = time.monotonic()
    for step, finished in enumerate(
        islice(rendered(options.workers, first_seed), options.steps), 1
    ):
        for samples in finished:
            trainer.add(samples)
        trainer.step(PEAK_RATE * min(step / 200, 1, 1.3 * (1 - step / options.steps)))
        if step % REPORT_STEPS == 0 or step == options.steps:
            figures = zip(LOSS_NAMES, trainer.figures.tolist(), strict=True)
            named = (f"{name} {value:.4f}" for name, value in figures)
            print(f"step {step}, {time.monotonic() - start:.0f} s:", *named, flush=True)
            save_depth_net(options.out, trainer.net)


if __name__ == "__main__":
    main()
