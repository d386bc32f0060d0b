"""`phspd doctor`"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from phspd.cli.options import AsJson, CameraWait, ConfigArgument
from phspd.cli.output import print_json

_COLORS = {"ok": "green", "warning": "yellow", "failed": "red"}


def register(app: typer.Typer) -> None:
    app.command()(doctor)


def doctor(
    config: ConfigArgument,
    picture: Annotated[
        Path | None, typer.Option(metavar="FILE.jpg", help="Save a picture of all views.")
    ] = None,
    wait: CameraWait = 20.0,
    as_json: AsJson = False,
) -> None:
    """Check a rig's SDKs, cameras, clocks, brightness and disks. Exits with 1 if any fails."""
    from phspd.acquisition.config import read_config
    from phspd.acquisition.doctor import examine
    from phspd.acquisition.master import Master
    from phspd.acquisition.preview import contact_sheet
    from phspd.storage.images import write_image

    with Master(read_config(config)) as master:
        findings = examine(master, wait)
        if as_json:
            print_json({"findings": [asdict(each) for each in findings]})
        for each in [] if as_json else findings:
            verdict = typer.style(f"{each.verdict:8}", _COLORS[each.verdict])
            typer.echo(f"{verdict}{each.subject}, {each.check}: {each.detail}")
        if picture is not None:
            write_image(picture, contact_sheet(master))
    raise typer.Exit(int(any(each.verdict == "failed" for each in findings)))
