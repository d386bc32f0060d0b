"""`phspd record` and `phspd collect`"""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from phspd.cli.options import CameraWait, ConfigArgument
from phspd.errors import PhspdError

SIMULATED_WAIT_S = 120.0
"""Simulated cameras are sure to come, but first decode their clip."""


def register(app: typer.Typer) -> None:
    app.command()(record)
    app.command()(collect)


def record(
    out: Annotated[
        Path, typer.Option(metavar="TAKE", help="A new folder; with --protocol, the day's folder.")
    ],
    config: Annotated[
        Path | None, typer.Argument(metavar="[CONFIG]", help="The rig's TOML file.")
    ] = None,
    simulate: Annotated[
        str | None,
        typer.Option(metavar="v1|v2|TAKE", help="Run a rig without hardware, looping a clip."),
    ] = None,
    seconds: Annotated[float, typer.Option(help="A take's length, unless stopped early.")] = 90.0,
    subject: Annotated[str | None, typer.Option(help="Who is recorded.")] = None,
    group: Annotated[str | None, typer.Option(help="The group of actions.")] = None,
    repetition: Annotated[int | None, typer.Option(help="Which time this is.")] = None,
    notes: Annotated[str | None, typer.Option(help="Any text to keep with the take.")] = None,
    protocol: Annotated[
        Literal["v1", "v2"] | None,
        typer.Option(case_sensitive=False, help="Step through the paper's takes."),
    ] = None,
    sync: Annotated[
        Literal["nearest", "paper"],
        typer.Option(
            case_sensitive=False,
            help="Keep the frame nearest each tick, or the newest as the paper did.",
        ),
    ] = "nearest",
    infrared: Annotated[bool, typer.Option("--infrared", help="Also keep infrared.")] = False,
    redo: Annotated[
        bool, typer.Option("--redo", help="Record over a take, which is renamed and marked.")
    ] = False,
    allow_missing: Annotated[
        bool, typer.Option("--allow-missing", help="Start even if the rig is not ready.")
    ] = False,
    preview: Annotated[
        bool, typer.Option("--preview", help="Show all views in a browser.")
    ] = False,
    wait: CameraWait = 20.0,
) -> None:
    """Record a take from every node of a rig, and collect it into one folder."""
    import webbrowser

    from phspd.acquisition import simulated_rig as simulated
    from phspd.acquisition.action_protocol import protocol_steps
    from phspd.acquisition.config import read_config
    from phspd.acquisition.console import Operator, TakeOptions
    from phspd.acquisition.master import Master
    from phspd.acquisition.preview import serve_preview
    from phspd.acquisition.running_take import require_new_take

    if (config is None) == (simulate is None):
        raise PhspdError("Give either the rig's TOML file or --simulate v1|v2.")
    given = {"subject": subject, "group": group, "repetition": repetition, "notes": notes}
    about = {key: value for key, value in given.items() if value is not None}
    wait = max(wait, SIMULATED_WAIT_S) if simulate else wait
    options = TakeOptions(seconds, about, sync, infrared, allow_missing, redo, wait)
    steps = protocol_steps(protocol, subject or "") if protocol else []
    require_new_take(out / steps[0].name if steps else out, seconds, about, redo or bool(steps))

    with ExitStack() as stack:
        if config is not None:
            operator = Operator(stack.enter_context(Master(read_config(config))))
        else:
            rig = stack.enter_context(
                simulated.simulated_rig(simulated.find_clip(str(simulate)), out)
            )
            finish = partial(simulated.add_calibration_and_truth, config=rig)
            operator = Operator(stack.enter_context(Master(rig)), finish)
        if preview:
            address = stack.enter_context(serve_preview(operator.master))
            typer.echo(f"Preview: {address}", err=True)
            webbrowser.open(address)
        if steps:
            operator.run_protocol(out, steps, options)
        else:
            operator.record(out, options, confirm=preview)
        operator.collect_recorded()


def collect(
    config: ConfigArgument,
    takes: Annotated[Path, typer.Argument(metavar="TAKES", help="A take, or a folder of takes.")],
    verify: Annotated[
        bool, typer.Option("--verify", help="Also compare collected takes with the nodes' copies.")
    ] = False,
) -> None:
    """Finish copying takes from their nodes, from where it stopped."""
    from phspd.acquisition.collection import find_recordings
    from phspd.acquisition.config import read_config
    from phspd.acquisition.console import Operator
    from phspd.acquisition.master import Master

    rig, folders = read_config(config), find_recordings(takes, only_uncollected=not verify)
    if not folders:
        typer.echo("Everything has been collected. Add --verify to check it against the nodes.")
        return
    with Master(rig) as master:
        Operator(master).collect(folders)
