"""`phspd dataset`: describe, verify and import datasets."""

from pathlib import Path
from typing import Annotated

import typer

from phspd.annotation.building.settings import Compute
from phspd.cli.commands.build import report
from phspd.cli.options import (
    AsJson,
    ColorChoice,
    DatasetArgument,
    DatasetOut,
    Scheduler,
    WorkerCount,
)
from phspd.cli.output import print_json, print_lines
from phspd.errors import PhspdError
from phspd.text import align_columns, printable


def register(app: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, help="Describe, verify and import datasets.")
    group.command()(info)
    group.command()(verify)
    group.command("import")(import_published)
    group.command()(import_deepsfp)
    group.command()(import_surreal)
    app.add_typer(group, name="dataset")


def info(dataset: DatasetArgument, as_json: AsJson = False) -> None:
    """Show a dataset's fingerprint, and its takes and frames by subject."""
    import msgspec

    from phspd.storage.dataset.card import SUBJECT_COLUMNS, subject_table
    from phspd.storage.dataset.records import read_manifest

    manifest = read_manifest(dataset)
    if as_json:
        print_json(msgspec.to_builtins(manifest))
        return
    lines = [
        f"{manifest.about.name}, revision {manifest.revision} of {manifest.date}",
        f"Fingerprint {manifest.fingerprint}",
        *align_columns([SUBJECT_COLUMNS, *subject_table(manifest.takes)]),
    ]
    print_lines(lines)


def verify(dataset: DatasetArgument) -> None:
    """Check every file against its checksum."""
    from phspd.storage.dataset.checksums import verify_dataset

    if faults := verify_dataset(dataset, show_progress=True):
        listed = "".join(f"\n  {printable(name)} {fault}" for name, fault in faults.items())
        raise PhspdError(
            f"{dataset} is damaged. Copy these files again, or delete them and rebuild:{listed}"
        )
    typer.echo(f"Every file of {dataset} matches its checksum.")


def import_published(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="SOURCE", help="A PHSPD v1 root, or the training copy (dataset1, dataset2)."
        ),
    ],
    out: DatasetOut,
    body: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="SMPL's model files, once each. They name the body and allow fusion.",
        ),
    ] = None,
    color: ColorChoice = "all",
    workers: WorkerCount = None,
    scheduler: Scheduler = None,
) -> None:
    """Pack PHSPD with its published labels, adding to what the dataset holds already."""
    from phspd.annotation.building.importing import import_dataset

    compute = Compute(workers, scheduler)
    report(import_dataset(source, out, body or (), color, compute, show_progress=True), out)


def import_deepsfp(
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="Its SurfaceNormals folder.")],
    out: DatasetOut,
    workers: WorkerCount = None,
) -> None:
    """Pack DeepSfP's images of objects, with its split."""
    from phspd.benchmark.external import deepsfp

    deepsfp.import_deepsfp(source, out, workers, show_progress=True)
    info(out)


def import_surreal(
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="Its cmu folder.")],
    out: DatasetOut,
    body: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="An SMPL model. Without it there are normals but no labels."
        ),
    ] = None,
    workers: WorkerCount = None,
) -> None:
    """Pack HumanSfP's subset of SURREAL, and synthesize its polarization."""
    from phspd.benchmark.external import surreal

    surreal.import_surreal(source, out, body, workers, show_progress=True)
    info(out)
