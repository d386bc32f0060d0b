"""`phspd calibrate`"""

from pathlib import Path
from typing import Annotated

import typer

from phspd.cli.options import (
    BOARD_HELP,
    AsJson,
    Devices,
    Frames,
    TakeName,
    parse_frames,
    parse_names,
)
from phspd.cli.output import print_json, print_notes


def register(app: typer.Typer) -> None:
    app.command()(calibrate)


def calibrate(
    path: Annotated[
        Path,
        typer.Argument(
            metavar="TAKE", help="A recording, or a folder with a video or images for each camera."
        ),
    ],
    board: Annotated[str, typer.Option("--board", metavar="BOARD", help=BOARD_HELP)],
    out: Annotated[
        Path,
        typer.Option(
            metavar="FILE", help="rig.json, a .toml for anipose, or EasyMocap's intri.yml."
        ),
    ],
    intrinsics: Annotated[
        Path | None,
        typer.Option(
            "--intrinsics",
            "--rig",
            metavar="FILE",
            help="Take lenses from this calibration; its poses are ignored.",
        ),
    ] = None,
    fit_lags: Annotated[
        bool | None,
        typer.Option(
            "--fit-lags/--no-fit-lags",
            help="Allow for cameras that run behind their timestamps. On for rigs with depth.",
        ),
    ] = None,
    max_frames: Annotated[
        int, typer.Option(metavar="N", min=8, max=5000, help="Search at most this many frames.")
    ] = 300,
    take: TakeName = None,
    frames: Frames = None,
    devices: Devices = None,
    as_json: AsJson = False,
) -> None:
    """Find the cameras' lenses, poses and depth biases from a recording of a moving board."""
    from phspd.calibration.calibrate import calibrate as calibrate_take
    from phspd.calibration.footage import open_footage
    from phspd.calibration.picture import draw_calibration
    from phspd.files import write_json
    from phspd.geometry.board import parse_board
    from phspd.storage.calibration_formats.writing import rig_writer, save_rig
    from phspd.storage.images import write_image

    rig_writer(out)  # a bad name is refused before the work
    pattern, wanted = parse_board(board), parse_frames(frames)
    footage = open_footage(path, take, parse_names(devices))
    result = calibrate_take(footage, pattern, intrinsics, wanted, fit_lags, max_frames, True)
    print_notes(save_rig(out, result.rig))
    report, picture = out.with_suffix(".report.json"), out.with_suffix(".report.png")
    write_json(report, result.report.to_json())
    write_image(picture, draw_calibration(result))
    if as_json:
        print_json(result.report.to_json())
    else:
        typer.echo(f"{result.report}\nWrote {out}, {report.name} and {picture.name}")
