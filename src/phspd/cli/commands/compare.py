"""`phspd compare`"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from phspd.cli.options import AsJson, Frames, parse_frames
from phspd.cli.output import print_json, print_notes


def register(app: typer.Typer) -> None:
    app.command()(compare)


def compare(
    truth: Annotated[Path, typer.Argument(metavar="TRUTH", help="A labels.npz or truth.npz.")],
    other: Annotated[
        Path, typer.Argument(metavar="OTHER", help="Any .npz with `frame` and `joints`.")
    ],
    frames: Frames = None,
    partial: Annotated[
        bool, typer.Option("--partial", help="Leave out the frames that OTHER lacks or rejects.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Score one label file's joints against another's."""
    from phspd.benchmark.comparing import compare_labels
    from phspd.benchmark.scoring.report import metric_lines

    found = compare_labels(truth, other, parse_frames(frames), partial)
    if as_json:
        content = asdict(found)
        print_json(content.pop("metrics") | content)
    else:
        typer.echo(f"{found.frames} frames, {len(found.by_joint_mm)} joints")
        typer.echo("\n".join(metric_lines("pose", found.metrics, found.intervals)))
        typer.echo(f"Worst frames: {', '.join(map(str, found.worst_frames))}")
    print_notes(found.messages)
