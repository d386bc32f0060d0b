"""`phspd train`"""

from pathlib import Path
from typing import Annotated

import typer

from phspd.cli.options import (
    BodyFile,
    DatasetArgument,
    Gpu,
    MethodOptions,
    Seed,
    SplitFile,
    parse_options,
)
from phspd.errors import PhspdError
from phspd.learning.schedule import Hardware, Precision


def register(app: typer.Typer) -> None:
    app.command()(train)


def train(
    method: Annotated[str, typer.Argument(metavar="METHOD", help="Such as humansfp or polarnet.")],
    dataset: DatasetArgument,
    out: Annotated[Path, typer.Option(metavar="RUN", help="A new folder, or a run to resume.")],
    steps: Annotated[int | None, typer.Option(min=1, help="For all stages together.")] = None,
    minutes: Annotated[float | None, typer.Option(help="For all stages together.")] = None,
    option: MethodOptions = None,
    seed: Seed = 0,
    split: SplitFile = None,
    body: BodyFile = None,
    gpu: Gpu = None,
    processes: Annotated[
        int,
        typer.Option(
            "--processes",
            "--devices",
            min=1,
            help="On each machine: one a GPU. Lightning's devices.",
        ),
    ] = 1,
    nodes: Annotated[int, typer.Option(min=1, help="Machines, under torchrun or Slurm.")] = 1,
    precision: Annotated[Precision, typer.Option(help="`auto` is bf16 where it is fast.")] = "auto",
) -> None:
    """Train a method. With no budget it follows its published schedule."""
    if minutes is not None and not 0 < minutes < float("inf"):
        raise PhspdError(f"--minutes cannot be {minutes}. Give a time above zero.")
    options = parse_options(option)
    from phspd.benchmark.runs import train_method

    train_method(
        method,
        dataset,
        out,
        steps=steps,
        minutes=minutes,
        options=options,
        seed=seed,
        split=split,
        body=body,
        gpu=gpu,
        hardware=Hardware(processes, nodes, precision),
        show_progress=True,
    )
    typer.echo(f"Trained {method} into {out}")
