"""`phspd demo`"""

from pathlib import Path
from typing import Annotated

import typer

from phspd.cli.commands.annotate import report


def register(app: typer.Typer) -> None:
    app.command()(demo)


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to work.")] = Path("demo-output"),
    frames: Annotated[int, typer.Option(min=1, help="The take's length.")] = 30,
) -> None:
    """Render a short take, annotate it and compare the labels with its truth."""
    typer.echo(f"Rendering {frames} frames of boxing in the virtual studio, then annotating them.")
    from phspd.annotation.demo import run_demo

    result = run_demo(out, frames, show_progress=True)
    report(result.annotation, out / "labels")
    typer.echo(f"Mean limb-joint error against the truth: {1000 * result.joint_error_m:.1f} mm")
    typer.echo("The body over every view:")
    for picture in result.annotation.pictures:
        typer.echo(f"  {picture}")
