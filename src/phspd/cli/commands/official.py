"""`phspd official`: score the rivals' released programs."""

from pathlib import Path
from typing import Annotated

import typer

from phspd.cli.options import DatasetArgument, PartChoice, SplitFile
from phspd.errors import manual_page
from phspd.text import printable


def register(app: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, help="Score the rivals' released programs.")
    group.command()(inputs)
    group.command("import")(import_)
    app.add_typer(group, name="official")


def inputs(
    tool: Annotated[
        str,
        typer.Argument(metavar="TOOL", help="depthhuman, hmd, pifu, pifuhd, pamir, hmr or spin."),
    ],
    dataset: DatasetArgument,
    out: Annotated[Path, typer.Option(metavar="INPUTS", help="A new folder.")],
    part: PartChoice = "test",
    split: SplitFile = None,
) -> None:
    """Write the colour crops, masks and boxes that a released program reads."""
    from phspd.baselines.official import write_inputs

    count = write_inputs(tool.lower(), dataset, out, part=part, split=split, show_progress=True)
    page = manual_page("clothed-shape.md")
    typer.echo(printable(f"Wrote {count} images to {out}. {page} has the next step."))


def import_(
    inputs: Annotated[
        Path, typer.Argument(metavar="INPUTS", help="What `phspd official inputs` wrote.")
    ],
    results: Annotated[
        Path, typer.Argument(metavar="RESULTS", help="A folder with the program's results in it.")
    ],
    out: Annotated[Path, typer.Option(metavar="SUBMISSION", help="A new folder.")],
    name: Annotated[str | None, typer.Option(help="The name on the leaderboard.")] = None,
    body: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The neutral SMPL .pkl or .npz, for hmr and spin."),
    ] = None,
) -> None:
    """Turn a released program's results into a submission for `phspd score`."""
    from phspd.baselines.official import import_results

    count = import_results(inputs, results, out, name=name, body=body, show_progress=True)
    typer.echo(printable(f"Imported {count} frames into {out}."))
