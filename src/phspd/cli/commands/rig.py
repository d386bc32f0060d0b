"""`phspd rig`"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from phspd.cli.output import print_lines, print_notes
from phspd.errors import PhspdError


def register(app: typer.Typer) -> None:
    app.command()(rig)


def rig(
    path: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="From phspd, anipose, Pose2Sim, caliscope, EasyMocap, iai_kinect2, Azure, PHSPD.",
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Convert to rig.json, a .toml for anipose, or EasyMocap's intri.yml.",
        ),
    ] = None,
    unit: Annotated[
        Literal["m", "cm", "mm"] | None,
        typer.Option(case_sensitive=False, help="Of a .toml or .yml file's translations."),
    ] = None,
    rename: Annotated[
        list[str] | None, typer.Option(metavar="OLD=NEW", help="Rename a camera; may be repeated.")
    ] = None,
) -> None:
    """Show a calibration file, or convert it to another format."""
    from phspd.storage.calibration_formats.matching import rename_cameras
    from phspd.storage.calibration_formats.writing import save_rig
    from phspd.storage.rig_checks import check_rig
    from phspd.storage.rig_file import read_rig
    from phspd.text import align_columns

    if any(pair.count("=") != 1 for pair in rename or ()):
        raise PhspdError("Write each --rename as OLD=NEW, such as cam_0=kinect1_color.")
    names = dict(pair.split("=") for pair in rename or ())
    loaded = check_rig(rename_cameras(read_rig(path, unit), names), path)
    rows = [("camera", "kind", "device", "size", "focal px", "position m")]
    for c in loaded.cameras:
        focal = f"{c.K[0, 0]:.1f}" if c.has_intrinsics else "-"
        position = " ".join(f"{axis:z6.3f}" for axis in c.position) if loaded.calibrated else "-"
        rows.append((c.name, c.kind, c.device, f"{c.width}x{c.height}", focal, position))
    print_lines(align_columns(rows))
    if out is not None:
        print_notes(save_rig(out, loaded))
        typer.echo(f"Wrote {out}")
