"""`phspd annotate`"""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from phspd.annotation.settings import AnnotationSettings
from phspd.cli import options
from phspd.cli.output import print_notes

if TYPE_CHECKING:
    from phspd.annotation.annotate import Annotation

SHOWN_PROBLEMS = 10


def register(app: typer.Typer) -> None:
    app.command()(annotate)


def annotate(
    take: options.TakeArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the labels.")],
    name: options.TakeName = None,
    rig: options.RigFile = None,
    frames: options.Frames = None,
    devices: options.Devices = None,
    body: options.BodyFile = None,
    recipe: options.RecipeChoice = "tuned",
    keypoints: options.KeypointChoice = None,
    openpose_models: options.OpenPoseModels = None,
    shape: Annotated[
        Path | None,
        typer.Option(metavar="LABELS", help="Keep the shape in these labels of the same subject."),
    ] = None,
    pictures: Annotated[
        int, typer.Option(min=0, help="How many frames to draw over their views.")
    ] = AnnotationSettings.pictures,
    gpu: options.Gpu = None,
) -> None:
    """Fit SMPL pose and shape to every frame of a take."""
    from phspd.storage.opening import open_take

    wanted = options.parse_frames(frames)
    opened = open_take(take, name, rig, options.parse_names(devices))
    from phspd.annotation.annotate import annotate as annotate_take

    betas = options.read_shape(shape, body)
    settings = AnnotationSettings(
        recipe, keypoints, wanted, body, betas, gpu, openpose_models, pictures
    )
    report(annotate_take(opened, out, settings, show_progress=True), out)


def report(result: "Annotation", out: Path) -> None:
    print_notes((*result.problems[:SHOWN_PROBLEMS], *result.notes))
    if (more := len(result.problems) - SHOWN_PROBLEMS) > 0:
        print_notes([f"{more} more unusable files are listed in annotation.json."])
    accepted, total = result.labels.accepted.sum(), len(result.labels)
    typer.echo(f"Accepted {accepted} of {total} frames in {result.seconds:.1f} s.")
    for reason, count in Counter(filter(None, result.reasons)).most_common():
        typer.echo(f"  {count} rejected: {reason}")
    typer.echo(
        ", ".join(f"{name} {100 * m:.0f} cm" for name, m in result.girths.items()).capitalize()
    )
    typer.echo(f"Labels, quality.csv and pictures are in {out}")
