"""`phspd normals`: normal maps, masks, boxes and point clouds from a take's depth."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from phspd.annotation.normals.settings import NormalSettings
from phspd.cli import options
from phspd.cli.output import print_notes
from phspd.errors import PhspdError

SHOWN_REASONS = 5


def register(app: typer.Typer) -> None:
    app.command()(normals)


def normals(
    take: options.TakeArgument,
    labels: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder that `phspd annotate` wrote.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")],
    recipe: options.RecipeChoice = NormalSettings.recipe,
    camera: Annotated[
        str | None, typer.Option(metavar="NAME", help="The target, if not the polarization camera.")
    ] = None,
    neighbours: Annotated[
        int, typer.Option(help="Frames on each side to fuse as well, from 0 to 3.")
    ] = NormalSettings.neighbours,
    align: Annotated[
        bool, typer.Option(help="Correct the last millimetres of calibration on the person.")
    ] = NormalSettings.align,
    name: options.TakeName = None,
    rig: options.RigFile = None,
    frames: options.Frames = None,
    devices: options.Devices = None,
    body: options.BodyFile = None,
) -> None:
    """Fuse the depth views into normal maps, with the person's masks, boxes and point cloud."""
    settings = NormalSettings(recipe, camera, neighbours, align)
    wanted, names = options.parse_frames(frames), options.parse_names(devices)
    from phspd.annotation.normals.job import write_normals
    from phspd.annotation.normals.opening import open_fusion

    fusion = open_fusion(take, labels, settings, name=name, rig=rig, devices=names, body=body)
    report = write_normals(fusion, out, wanted, show_progress=True)
    print_notes(report.problems[:SHOWN_REASONS])
    if (more := len(report.problems) - SHOWN_REASONS) > 0:
        print_notes([f"{more} more damaged images are listed in {out / 'records'}."])
    count = len(report.written)
    kept = f", kept {len(report.kept)} from an earlier run" if report.kept else ""
    typer.echo(
        f"Wrote {count} frame{'s' * (count != 1)} in the view of '{fusion.target.name}'{kept}."
    )
    for reason, times in Counter(report.skipped.values()).most_common(SHOWN_REASONS):
        typer.echo(f"  {times} skipped: {reason}")
    if not report.written and not report.kept:
        raise PhspdError(
            f"Every frame was skipped; {out / 'normals.csv'} says why. "
            "Check that the labels and the calibration belong to this take."
        )
    typer.echo(f"Normals, confidence, masks, points and boxes.csv are in {out}")
