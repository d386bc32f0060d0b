"""`phspd build`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from phspd.annotation.building.settings import BuildSettings, Compute
from phspd.annotation.normals.settings import NormalSettings
from phspd.annotation.settings import AnnotationSettings, Recipe
from phspd.cli import options
from phspd.cli.output import print_notes
from phspd.text import align_columns, printable

if TYPE_CHECKING:
    from phspd.annotation.building.report import BuildReport


def register(app: typer.Typer) -> None:
    app.command()(build)


def build(
    takes: Annotated[
        Path, typer.Argument(metavar="TAKES", help="A folder of takes, or a PHSPD root.")
    ],
    out: options.DatasetOut,
    subjects: Annotated[
        Path | None,
        typer.Option(metavar="CSV", help="Gender, body and consent. By default subjects.csv."),
    ] = None,
    blur_faces: Annotated[
        bool | None,
        typer.Option("--blur-faces/--no-blur-faces", help="By default as in the last build."),
    ] = None,
    about: Annotated[
        Path | None,
        typer.Option(metavar="TOML", help="Name, licence and so on. By default about.toml."),
    ] = None,
    color: options.ColorChoice = "all",
    workers: options.WorkerCount = None,
    scheduler: options.Scheduler = None,
    names: Annotated[
        list[str] | None,
        typer.Option("--take", metavar="NAME", help="Make the dataset of only these takes."),
    ] = None,
    rig: options.RigFile = None,
    frames: options.Frames = None,
    devices: options.Devices = None,
    body: options.BodyFile = None,
    recipe: options.RecipeChoice = "tuned",
    keypoints: options.KeypointChoice = None,
    openpose_models: options.OpenPoseModels = None,
    shape: Annotated[
        Path | None,
        typer.Option(metavar="LABELS", help="For takes of one subject: keep these labels' shape."),
    ] = None,
    pictures: Annotated[int, typer.Option(min=0, help="Frames to draw of each new take.")] = 0,
    gpu: options.Gpu = None,
    normals: Annotated[
        Recipe | None, typer.Option(case_sensitive=False, help="By default as --recipe.")
    ] = None,
) -> None:
    """Annotate every take, fuse normals and pack a dataset. Repeat it to resume or update."""
    from phspd.annotation.building.build import build_dataset

    wanted, betas = options.parse_frames(frames), options.read_shape(shape, body)
    settings = BuildSettings(
        AnnotationSettings(recipe, keypoints, wanted, body, betas, gpu, openpose_models, pictures),
        NormalSettings(normals or recipe),
        rig,
        options.parse_names(devices),
        color,
        subjects,
        blur_faces,
        about,
        tuple(names) if names else None,
    )
    report(build_dataset(takes, out, settings, Compute(workers, scheduler), True), out)


def report(result: "BuildReport", out: Path) -> None:
    """Exits with an error if any take failed."""
    from phspd.annotation.building.report import failures_file

    skips = (f"{take} is skipped: {reason}." for take, reason in result.skipped.items())
    print_notes((*skips, *result.notes))
    manifest = result.manifest
    frames = sum(pack.frames for pack in manifest.takes)
    typer.echo(f"Takes built: {len(result.built)}. Up to date: {result.up_to_date}.")
    typer.echo(
        f"Frames in {out}: {frames:,} (revision {manifest.revision}, "
        f"fingerprint {manifest.fingerprint})."
    )
    if result.failures:
        rows = [[printable(take), printable(error)] for take, error in result.failures.items()]
        table = "\n".join(align_columns([["Take", "Error"], *rows]))
        count = f"Takes that failed: {len(rows)}, also listed in {failures_file(out)}"
        typer.echo(f"\n{count}\n{table}", err=True)
        raise typer.Exit(1)
