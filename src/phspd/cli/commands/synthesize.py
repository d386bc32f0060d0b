"""`phspd synthesize`"""

from pathlib import Path
from typing import Annotated

import typer

from phspd.benchmark.synthetic.settings import SIZES, SizeName, SynthesisSettings
from phspd.cli.options import PolarizationChoice, Seed, WorkerCount


def register(app: typer.Typer) -> None:
    app.command()(synthesize)


def synthesize(
    out: Annotated[Path, typer.Option(metavar="DATASET", help="A new folder for the dataset.")],
    size: Annotated[
        SizeName, typer.Option(case_sensitive=False, help="For tests, two cores or a GPU.")
    ] = "tiny",
    seed: Seed = 0,
    polarization: PolarizationChoice = "realistic",
    workers: WorkerCount = None,
) -> None:
    """Render a public stand-in for PHSPD, with its subjects and splits."""
    from phspd.benchmark.synthetic import synthesizing

    settings = SynthesisSettings(SIZES[size], seed, polarization)
    manifest = synthesizing.synthesize(out, settings, workers, show_progress=True)
    frames = sum(pack.frames for pack in manifest.takes)
    typer.echo(f"Wrote {frames} frames of {len(manifest.takes)} takes to {out}")
    typer.echo(f"Fingerprint {manifest.fingerprint}")
