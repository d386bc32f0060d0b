"""`phspd export`"""

from pathlib import Path
from typing import Annotated

import typer

from phspd.annotation.export.formats import GENDERS, SUFFIXES, ExportOptions
from phspd.cli.options import BodyFile, Frames, RigFile, TakeName, parse_frames
from phspd.cli.output import print_lines


def register(app: typer.Typer) -> None:
    app.command()(export)


def export(
    labels: Annotated[
        Path,
        typer.Argument(
            metavar="DIR", help="A labels folder or file, a folder of them, or a dataset."
        ),
    ],
    format_name: Annotated[
        str, typer.Option("--format", metavar="NAME", help=f"One of: {', '.join(SUFFIXES)}.")
    ],
    out: Annotated[
        Path, typer.Option(metavar="PATH", help="A file; for phspd and easymocap, a folder.")
    ],
    frames: Frames = None,
    body: BodyFile = None,
    smpl: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="An SMPL model to refit to, for phspd, amass, smpl and easymocap."
        ),
    ] = None,
    gender: Annotated[
        str | None,
        typer.Option(metavar="|".join(GENDERS), help="The SMPL model's; by default from its name."),
    ] = None,
    take: Annotated[
        Path | None, typer.Option("--from", metavar="TAKE", help="The take, if it has moved.")
    ] = None,
    take_name: TakeName = None,
    rig: RigFile = None,
    name: Annotated[
        str | None, typer.Option(help="For phspd: the sequence, as subject01_group1_time1.")
    ] = None,
) -> None:
    """Write labels as meshes, as other tools' files, or as a video over the take's images."""
    options = ExportOptions(
        parse_frames(frames), body, smpl, gender, take, take_name, rig, name, show_progress=True
    )
    from phspd.annotation.export.exporting import export_labels

    print_lines(export_labels(labels, format_name, out, options))
