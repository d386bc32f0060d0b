"""`phspd demo`"""

from pathlib import Path
from typing import Annotated

import typer

from phspd.cli.commands.annotate import report
from phspd.cli.options import Length, parse_length


def register(app: typer.Typer) -> None:
    app.command()(demo)


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to work.")] = Path("demo-output"),
    frames: Length = "30",
) -> None:
    """Render a short take, annotate it and compare the labels with its truth."""
    count = parse_length(str(frames))
    typer.echo(f"Rendering {count} frames of boxing in the virtual studio, then annotating them.")
    from phspd.annotation.demo import run_demo

    result = run_demo(out, count, show_progress=True)
    report(result.annotation, out / "labels")
    typer.echo(f"Mean limb-joint error against the truth: {1000 * result.joint_error_m:.1f} mm")
    typer.echo("The body over every view:")
    for picture in result.annotation.pictures:
        typer.echo(f"  {picture}")
