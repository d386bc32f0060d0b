"""`phspd review`"""

import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from phspd.cli.options import BodyFile, RigFile, TakeName


def register(app: typer.Typer) -> None:
    app.command()(review)


def review(
    folder: Annotated[
        Path,
        typer.Argument(metavar="DIR", help="A labels folder, a folder of them, or a dataset."),
    ],
    takes: Annotated[
        Path | None,
        typer.Option("--from", metavar="TAKE", help="The take or folder of takes, if moved."),
    ] = None,
    take_name: TakeName = None,
    rig: RigFile = None,
    body: BodyFile = None,
    normals: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The normals, if not beside the labels.")
    ] = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, show_default=False, help="By default any free one.")
    ] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in the default browser.")] = True,
) -> None:
    """Look through labels in a local page, worst first, and accept or reject frames."""
    import webbrowser

    from phspd.annotation.review.review import ReviewOptions
    from phspd.annotation.review.server import serve_review

    options = ReviewOptions(takes, take_name, rig, body, normals, show_progress=True)
    with serve_review(folder, options, port) as address, suppress(KeyboardInterrupt):
        typer.echo(f"Review at {address}")
        typer.echo("Decisions are saved as you make them. Press Ctrl+C to stop.")
        if browser:
            webbrowser.open(address)
        while True:
            time.sleep(60)
