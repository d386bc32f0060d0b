"""Train, predict and score methods under one budget, and print the paper's tables.

    python -m perf.tables DATASET --out DIR --minutes 3
    python -m perf.tables DATASET --out DIR --minutes 3 --rows normals hmr --jobs 8

Finished rows are kept, so a second call adds to the first. `phspd leaderboard DIR/results` gives
the intervals and the paired tests.
"""

import argparse
import math
import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from phspd.benchmark.predicting import predict_dataset
from phspd.benchmark.registry import find_method
from phspd.benchmark.result import read_result, write_result
from phspd.benchmark.runs import train_method
from phspd.benchmark.scoring.score import score_submission
from phspd.benchmark.splits import split_takes, subject_name
from phspd.benchmark.tasks import METRICS, ranked_metric
from phspd.errors import PhspdError
from phspd.files import read_json, write_json, write_text
from phspd.learning.schedule import Hardware
from phspd.storage.dataset.reader import Dataset


class Row(NamedTuple):
    method: str
    tasks: tuple[str, ...]
    options: dict = {}  # noqa: RUF012
    refine: str = ""
    """With this refinement, it is scored from the runs of the row named after its method."""


NORMALS, POSE, SURFACE = ("normals",), ("pose",), ("surface",)
_RIVALS = "depthhuman", "pifu", "pifuhd", "hmd", "pamir"
PLAIN_ROWS = {
    "constant": Row("constant", NORMALS + POSE),
    "heightfp": Row("heightfp", NORMALS),
    "deepsfp": Row("deepsfp", NORMALS),
    "deepsfp-stand-in": Row("deepsfp", NORMALS, {"network": "stand-in"}),
    "humansfp1-normal": Row("humansfp1-normal", NORMALS),
    "color": Row("color", NORMALS),
    "no-prior": Row("no-prior", NORMALS),
    "humansfp-normal": Row("humansfp-normal", NORMALS),
    "hmr": Row("hmr", POSE),
    "spin": Row("spin", POSE, {"fit_steps": 5}),
    "spin-labelled": Row("spin", POSE, {"labelled": 1}),
    "hmr-polar": Row("hmr-polar", POSE),
    **{
        method + suffix: Row(method, NORMALS * (extra == "normal") + POSE, {"input": extra})
        for method in ("humansfp1", "humansfp-color", "humansfp")
        for extra, suffix in (("image", "-image"), ("mask", "-mask"), ("normal", ""))
    },
    "polarnet": Row("polarnet", NORMALS + POSE),
    "constant-surface": Row("constant", SURFACE),
    **{name: Row(name, SURFACE) for name in _RIVALS},
    "humansfp-initial": Row("humansfp", SURFACE, refine="none"),
    "humansfp-paper-energy": Row("humansfp", SURFACE, refine="paper"),
    "humansfp-refined": Row("humansfp", SURFACE, refine="detail"),
    "polarnet-initial": Row("polarnet", SURFACE, refine="none"),
    "polarnet-refined": Row("polarnet", SURFACE, refine="detail"),
}
PRETRAINING_ROWS = {
    method + suffix: Row(method, tasks, {"preset": "paper", "size": 64, "batch": 16} | options)
    for method, tasks, rate in (("hmr", POSE, 3e-4), ("polarnet", NORMALS + POSE, 2e-3))
    for suffix, options in (("-wide", {}), ("-pretrained", {"pretrained": True, "lr": rate}))
}
"""At full width, which pretrained weights need. They download, so they run only when named."""
ROWS = PLAIN_ROWS | PRETRAINING_ROWS
_POLAR2NORMALS = "humansfp-normal", "humansfp1-normal", "no-prior", "color", "deepsfp-stand-in"
QUICK = {
    "deepsfp": {"lr": 3e-3, "batch": 8},
    **dict.fromkeys(_POLAR2NORMALS, {"lr": 7e-3, "batch": 8}),  # noqa: RUF024
    **dict.fromkeys(("humansfp", "humansfp1", "humansfp-color"), {"normal_lr": 7e-3}),  # noqa: RUF024
    **dict.fromkeys(_RIVALS, {"batch": 8}),  # noqa: RUF024
    "polarnet": {"lr": 0.02, "batch": 8, "size": 128},
}
"""For a minute at the tiny preset, from trials of a few hundred steps on validation subjects."""
COLUMNS = {
    "normals": ("mae_deg", "median_deg"),
    "pose": ("mpjpe_mm", "pel_mpjpe_mm", "pa_mpjpe_mm", "pck"),
}
"""A task that is not here shows all its metrics."""


def make_row(arguments, name):
    """With several learning rates, each gets the whole budget and validation chooses."""
    row, folder = ROWS[name], arguments.out / "runs" / name
    result = arguments.out / "results" / f"{name}.json"
    if result.exists():
        return
    _share_the_machine(arguments)
    kind, runs = find_method(row.method), [Path(row.method)]
    shared = {"preset": arguments.preset, "batch": arguments.batch, "size": arguments.size}
    options = {key: value for key, value in shared.items() if key in kind.defaults}
    options |= (QUICK.get(name, QUICK.get(row.method, {})) if arguments.quick else {}) | row.options
    if "refine" in kind.defaults:
        options["refine"] = "none"
    if kind.learns():
        rates = arguments.rates if "lr" in kind.defaults else [0]
        rates = [rate or options.get("lr", 0) for rate in rates]
        home = folder.with_name(row.method) if row.refine else folder
        runs = [home / f"lr-{rate:g}" for rate in rates]
        for run, rate in zip(runs, rates, strict=True):
            with FileLock(home.with_suffix(".lock")):
                train_method(
                    row.method,
                    arguments.dataset,
                    run,
                    steps=arguments.steps,
                    minutes=arguments.minutes,
                    options=options | ({"lr": rate} if rate else {}),
                    seed=arguments.seed,
                    hardware=Hardware(precision=arguments.precision),
                )

    def score(run, part):
        out, changes = folder / f"{run.name}-{part}", {"refine": row.refine} if row.refine else {}
        where = {"part": part, "split": _surface_split(arguments) if row.tasks == SURFACE else None}
        predict_dataset(run, arguments.dataset, out, name=name, options=changes, **where)
        scored = score_submission(arguments.dataset, out, tasks=row.tasks, **where)
        shutil.rmtree(out)
        return scored

    if len(runs) > 1:
        runs.sort(key=lambda run: score(run, "validation").metrics[ranked_metric(row.tasks[-1])])
    write_json(folder / "chosen.json", {"run": runs[0].name, "steps": _steps_taken(runs[0])})
    write_result(result, score(runs[0], "test"))
    print(f"{name} is scored", flush=True)


def _surface_split(arguments):
    """The dataset's split with fewer test subjects, since a mesh takes long to make and score."""
    if not arguments.surface_subjects:
        return None
    dataset = Dataset(arguments.dataset)
    parts = {subject_name(dataset.takes[take]): part for take, part in split_takes(dataset).items()}
    tested = sorted(subject for subject, part in parts.items() if part == "test")
    kept = tested[:: math.ceil(len(tested) / arguments.surface_subjects)]
    parts |= dict.fromkeys(set(tested) - set(kept))
    rows = [f"{subject},{part or 'unused'}\n" for subject, part in parts.items()]
    write_text(path := arguments.out / "surface-split.csv", "".join(["subject,part\n", *rows]))
    return path


def _share_the_machine(arguments):
    import torch

    torch.set_num_threads(max(arguments.threads // arguments.jobs, 1))
    if arguments.processor_time:
        from phspd.learning import trainer

        trainer.clock = time.process_time


def _steps_taken(run):
    from phspd.learning.weights import read_tensors

    checkpoints = sorted(run.glob("*.checkpoint.safetensors"))
    return [read_tensors(path)[1]["tally"]["steps"] for path in checkpoints]


def tables(out):
    paths = {name: out / "results" / f"{name}.json" for name in ROWS}
    results = {name: read_result(p) for name, p in paths.items() if p.exists()}
    lines = []
    for task, metrics in METRICS.items():
        if scored := {name: result for name, result in results.items() if task in result.tasks}:
            shown = {key: metrics[key] for key in COLUMNS.get(task, metrics)}
            titles = [
                "Method",
                "View",
                "Given",
                *(m.title for m in shown.values()),
                "Rate",
                "Steps",
            ]
            lines += ["", _line(titles), _line(["---"] * len(titles))]
            for name, result in scored.items():
                chosen = read_json(out / "runs" / name / "chosen.json")
                values = [metric.text(result.metrics[key]) for key, metric in shown.items()]
                rate = chosen["run"].partition("lr-")[2] if chosen["steps"] else ""
                training = "own" if rate == "0" else rate, " + ".join(map(str, chosen["steps"]))
                lines.append(
                    _line([name, result.view, ", ".join(result.given), *values, *training])
                )
    return "\n".join(lines[1:]) + "\n"


def _line(cells):
    return f"| {' | '.join(cells)} |"


def _try_row(arguments, name):
    try:
        return make_row(arguments, name)
    except PhspdError as error:
        return f"{name} failed: {error}"


def main():
    import torch

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    budget = parser.add_mutually_exclusive_group(required=True)
    budget.add_argument("--minutes", type=float, help="for each method, all stages together")
    budget.add_argument("--steps", type=int)
    parser.add_argument("--rows", nargs="+", choices=[*ROWS, *METRICS], help="names or tasks")
    parser.add_argument("--preset", default="small")
    parser.add_argument("--size", type=int, default=0)
    parser.add_argument("--batch", type=int, default=16, help="0 is each method's own")
    parser.add_argument("--rates", nargs="+", type=float, default=[0], help="0 is each one's own")
    parser.add_argument(
        "--quick", action="store_true", help="rates, batches and sizes for a minute"
    )
    parser.add_argument("--surface-subjects", type=int, help="score meshes on this many at most")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--precision", default="auto", choices=["auto", "32", "bf16"])
    parser.add_argument("--jobs", type=int, default=1, help="methods side by side, on one GPU too")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads(), help="in all")
    parser.add_argument("--processor-time", action="store_true", help="count CPU minutes")
    arguments = parser.parse_args()

    chosen = set(arguments.rows or PLAIN_ROWS)
    names = [name for name, row in PLAIN_ROWS.items() if chosen & {name, *row.tasks}]
    names += [name for name in PRETRAINING_ROWS if name in chosen]
    free = "out", "rows", "jobs", "threads"
    setup = {key: str(value) for key, value in vars(arguments).items() if key not in free}
    stored = arguments.out / "setup.json"
    if stored.exists() and read_json(stored) != setup:
        parser.error(f"{arguments.out} holds rows of another budget or set-up. Give a new folder.")
    write_json(stored, setup)
    with ProcessPoolExecutor(arguments.jobs, get_context("spawn")) as pool:
        run_all = pool.map if arguments.jobs > 1 else map
        failures = list(filter(None, run_all(partial(_try_row, arguments), names)))
    write_text(arguments.out / "tables.md", text := tables(arguments.out))
    print(text)
    raise SystemExit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
