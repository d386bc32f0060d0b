"""`phspd node`"""

from typing import Annotated

import typer

from phspd.cli.options import ConfigArgument


def register(app: typer.Typer) -> None:
    app.command()(node)


def node(
    config: ConfigArgument,
    host: Annotated[
        str | None,
        typer.Option(help="Which host this is. By default, the one with this computer's address."),
    ] = None,
) -> None:
    """Run this computer's cameras for a master, until Ctrl-C."""
    import signal
    import time
    from contextlib import suppress

    from phspd.acquisition.config import read_config
    from phspd.acquisition.node import Node, choose_host, prepare_process

    rig = read_config(config)
    host = choose_host(rig, host)
    prepare_process()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Node(rig, host) as running, suppress(KeyboardInterrupt):
        address = f"{rig.hosts[host].address}:{running.port}"
        typer.echo(f"Host '{host}' listens on {address} and records into {running.folder}")
        while True:
            time.sleep(1)
