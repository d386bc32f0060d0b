"""`phspd board`"""

from pathlib import Path
from typing import Annotated

import typer

from phspd.cli.options import BOARD_HELP
from phspd.errors import PhspdError


def register(app: typer.Typer) -> None:
    app.command()(board)


def board(
    pattern: Annotated[str, typer.Argument(metavar="BOARD", help=BOARD_HELP)],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The PDF to write.")],
    paper: Annotated[
        str | None,
        typer.Option(
            help="A4 to A0, Letter or Tabloid. By default, the smallest A size that fits."
        ),
    ] = None,
    inverted: Annotated[bool, typer.Option("--inverted", help="Swap black and white.")] = False,
) -> None:
    """Write a calibration board as a PDF at true size."""
    from phspd.calibration.printing import write_board_pdf
    from phspd.geometry.board import parse_board

    if out.suffix.lower() != ".pdf":
        raise PhspdError(f"{out} is not a PDF's name. End it in .pdf.")
    parsed = parse_board(pattern)
    page = write_board_pdf(out, parsed, paper, inverted)
    typer.echo(
        f"Wrote {out} ({page}). Print it at 100%, glue it to something flat, and check that "
        f"{parsed.columns} squares across measure {1000 * parsed.size[0]:g} mm."
    )
