"""Train the network behind `phspd annotate --keypoints depth`, on nothing but generated renders.

The CPU's cores render while the GPU learns. The defaults made the shipped weights.
"""

import argparse
import multiprocessing
import time
import zlib
from collections import deque
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import torch
from safetensors.torch import load_file

from phspd.learning.depth_net import WEIGHTS_PATH, save_depth_net
from phspd.learning.depth_net_training import LOSS_NAMES, Samples, Trainer
from phspd.simulation.depth_samples import make_samples

PEAK_RATE = 2e-3
STEPS_PER_RENDER = 24
"""With no workers, when one core has to do both."""
REPORTS = 40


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
    parser.add_argument("--out", type=Path, default=WEIGHTS_PATH)
    parser.add_argument("--start-from", type=Path, help="weights to continue, on fresh samples")
    parser.add_argument("--seconds", type=float, default=400, help="of training")
    parser.add_argument("--batch", type=int, default=384)
    parser.add_argument("--capacity", type=int, default=1_000_000, help="samples kept, 42 kB each")
    parser.add_argument("--workers", type=int, default=max(multiprocessing.cpu_count() - 1, 1))
    options = parser.parse_args()

    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    trainer = Trainer(device, options.capacity, options.batch)
    first_seed = 0
    if options.start_from:
        trainer.net.load_state_dict(load_file(options.start_from))
        first_seed = zlib.crc32(options.start_from.read_bytes())
    start, logged = None, 0.0
    for step, finished in enumerate(rendered(options.workers, first_seed)):
        for samples in finished:
            trainer.add(samples)
        elapsed = 0.0 if start is None else time.monotonic() - start
        if elapsed > options.seconds:
            break
        trainer.step(PEAK_RATE * min((step + 1) / 200, 1, 1.3 * (1 - elapsed / options.seconds)))
        start = start or time.monotonic()
        if step % 8 == 0:
            figures = trainer.figures.tolist()  # waiting for the GPU also keeps the clock honest
        if elapsed - logged > options.seconds / REPORTS:
            logged = elapsed
            named = (f"{name} {value:.4f}" for name, value in zip(LOSS_NAMES, figures, strict=True))
            print(f"{elapsed:.0f} s, step {step}, {trainer.received} samples:", *named, flush=True)
            save_depth_net(options.out, trainer.net)
    save_depth_net(options.out, trainer.net)


if __name__ == "__main__":
    main()
