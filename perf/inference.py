"""How fast humansfp and polarnet predict, and whether training waits for its data.

    python -m perf.inference DATASET

The networks are at their published size, barely trained. Times are the processor's, on one thread.
"""

import argparse
import tempfile
import time
from pathlib import Path

import torch

from phspd.benchmark.learned.crops import Examples
from phspd.benchmark.predicting import observe
from phspd.benchmark.runs import open_run, train_method
from phspd.learning import trainer
from phspd.learning.weights import read_tensors
from phspd.storage.dataset.reader import Dataset

BATCH = 4


def seconds_for(work, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def measure(name, dataset, folder, arguments):
    options = {"size": arguments.size, "preset": arguments.preset, "batch": BATCH, "refine": "none"}
    train_method(name, dataset.path, folder, steps=4, options=options, gpu=False)
    tallies = [read_tensors(path)[1]["tally"] for path in folder.glob("*.checkpoint.safetensors")]
    method, _ = open_run(folder, gpu=False)
    seen = [observe(dataset[row], method.view, method.given) for row in range(BATCH)]
    examples = Examples(dataset, method.example_maker(method.stages()[-1]))
    figures = {
        "predict one": seconds_for(lambda: list(method.predict(seen[:1]))),
        f"predict {BATCH}": seconds_for(lambda: list(method.predict(seen))) / BATCH,
        "train": min(tally["seconds"] / tally["steps"] for tally in tallies) / BATCH,
        "read and crop": seconds_for(lambda: [examples[row] for row in range(BATCH)]) / BATCH,
    }
    print(name, "ms an image:", ", ".join(f"{k} {1000 * v:.1f}" for k, v in figures.items()))
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--size", type=int, default=256)
    parser.add_argument("--preset", default="paper")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    trainer.clock = time.process_time
    with tempfile.TemporaryDirectory() as work:
        theirs, ours = (
            measure(name, Dataset(arguments.dataset), Path(work) / name, arguments)
            for name in ("humansfp", "polarnet")
        )
    for key in ("predict one", f"predict {BATCH}"):
        print(f"{key}: polarnet is {theirs[key] / ours[key]:.1f} times as fast")


if __name__ == "__main__":
    main()
