"""`phspd simulate`"""

from pathlib import Path
from typing import Annotated

import typer

from phspd.cli.options import Length, PolarizationChoice, Seed, parse_length, parse_names
from phspd.simulation.settings import SENSORS, StudioSettings


def register(app: typer.Typer) -> None:
    app.command()(simulate)


def simulate(
    out: Annotated[Path, typer.Option(metavar="TAKE", help="A new folder for the take.")],
    rig: Annotated[
        str, typer.Option(metavar="v1|v2|FILE", help="A built-in rig or a calibration file.")
    ] = "v1",
    motion: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A BVH or AMASS file to play.")
    ] = None,
    seed: Seed = 0,
    action: Annotated[
        str | None,
        typer.Option(help="A generated action such as boxing, or one of: slow, medium, fast."),
    ] = None,
    frames: Length = None,
    seconds: Annotated[
        float | None, typer.Option(help="The length; by default 2 s, or the whole motion file.")
    ] = None,
    person_seed: Annotated[
        int | None, typer.Option(help="Share it between takes to keep one subject.")
    ] = None,
    clothes_mm: Annotated[
        float | None,
        typer.Option(min=0, max=60, help="The clothes' thickness; by default tight to baggy."),
    ] = None,
    detail: Annotated[
        int, typer.Option(help="0, 1 or 2: mesh edges of about 20, 11 or 6 mm.")
    ] = StudioSettings.detail,
    bystander: Annotated[bool, typer.Option("--bystander", help="Add a second person.")] = False,
    sensors: Annotated[
        str, typer.Option(metavar="A,B", help=f"What to write, from: {', '.join(SENSORS)}.")
    ] = ",".join(StudioSettings.sensors),
    polarization: PolarizationChoice = StudioSettings.polarization,
    in_step: Annotated[
        bool, typer.Option("--in-step", help="Expose all views at once, and drop no frame.")
    ] = False,
    drop_rate: Annotated[
        float, typer.Option(help="The share of its frames that each device loses.")
    ] = StudioSettings.drop_rate,
    timestamps: Annotated[bool, typer.Option(help="Write timestamps.csv.")] = True,
    calibration_error: Annotated[
        float, typer.Option(help="A multiple of a good calibration's error; 0 for none.")
    ] = StudioSettings.calibration_error,
    board: Annotated[
        str | None,
        typer.Option(
            "--board",
            metavar="BOARD",
            help="Record this calibration board, as calibrate names it, and no person.",
        ),
    ] = None,
) -> None:
    """Render a take in a virtual studio, with its exact truth."""
    settings = StudioSettings(
        rig=rig,
        seed=seed,
        action=action,
        motion=motion,
        frames=None if frames is None else parse_length(frames),
        seconds=seconds,
        person_seed=person_seed,
        clothes_m=None if clothes_mm is None else clothes_mm / 1000,
        detail=detail,
        bystander=bystander,
        sensors=parse_names(sensors.lower().replace("colour", "color")) or (),
        polarization=polarization,
        in_step=in_step,
        drop_rate=drop_rate,
        timestamps=timestamps,
        calibration_error=calibration_error,
    )
    if board is not None:
        from phspd.geometry.board import parse_board
        from phspd.simulation.board_take import TRUE_RIG_FILE, simulate_board

        simulate_board(out, parse_board(board), settings, show_progress=True)
        typer.echo(f"Wrote an uncalibrated take to {out}, with its truth in {TRUE_RIG_FILE}")
        return
    from phspd.simulation import studio

    written = studio.simulate(out, settings, show_progress=True)
    typer.echo(f"Wrote {written.frames} frames and their truth to {out}")
