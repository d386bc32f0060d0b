"""`phspd info`"""

from typing import Any

import typer

from phspd.cli.options import AsJson, RigFile, TakeArgument, TakeName
from phspd.cli.output import print_json, print_lines
from phspd.text import align_columns


def register(app: typer.Typer) -> None:
    app.command()(info)


def info(
    path: TakeArgument, take: TakeName = None, rig: RigFile = None, as_json: AsJson = False
) -> None:
    """Show a take's cameras, frames and gaps, or list the takes in a folder."""
    from phspd.storage.finding import find_takes
    from phspd.storage.opening import open_take
    from phspd.storage.summary import summarise_take

    names = [found.key for found in find_takes(path)] if take is None else []
    summary = {"takes": names} if len(names) > 1 else summarise_take(open_take(path, take, rig))
    if as_json:
        print_json(summary)
    elif len(names) > 1:
        heading = f"{path} holds {len(names)} takes. Choose one with --take."
        print_lines([heading, *(f"  {name}" for name in names)])
    else:
        print_lines(_report(summary))


def _report(summary: dict[str, Any]) -> list[str]:
    from phspd.storage.summary import describe_gaps, describe_ranges

    span = f" ({summary['first_frame']} to {summary['last_frame']})" if summary["frames"] else ""
    lines = [
        f"{summary['name']}: {summary['frames']} frames{span}, {summary['seconds']:.1f} s at "
        f"{summary['fps']:g} fps, {'calibrated' if summary['calibrated'] else 'NOT calibrated'}",
        *(f"{key}: {value}" for key, value in summary["metadata"].items()),
    ]
    if summary["gaps"]:
        lines.append(f"No camera has frames {describe_ranges(summary['gaps'])}")
    table = [("camera", "kind", "device", "size", "frames", "timed", "keypoints", "missing")]
    for c in summary["cameras"]:
        keypoints = f"{c['keypoints']} {c['keypoint_layout']}" if c["keypoints"] else "-"
        missing = (
            f"{c['missing']} ({describe_ranges(c['missing_frames'])})" if c["missing"] else "0"
        )
        size, counts = f"{c['width']}x{c['height']}", (str(c["frames"]), str(c["timestamps"]))
        table.append((c["name"], c["kind"], c["device"], size, *counts, keypoints, missing))
    return [*lines, "", *align_columns(table), *describe_gaps(summary)]
