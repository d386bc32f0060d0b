"""The `phspd` command. Command modules import their heavy dependencies only when they run."""

import importlib
import io
import pkgutil
import sys
import warnings
from importlib.metadata import version
from typing import Annotated, NoReturn

import typer

from phspd.cli import commands
from phspd.cores import collect_garbage_rarely
from phspd.errors import PhspdError, manual_page
from phspd.text import printable

WORKFLOW = {
    "Try it": ("demo", "simulate"),
    "Record": ("node", "doctor", "record", "collect", "info"),
    "Calibrate": ("board", "calibrate", "rig"),
    "Label": ("annotate", "normals", "review", "export", "build", "dataset"),
    "Benchmark": (
        "synthesize",
        "train",
        "predict",
        "score",
        "score-groups",
        "compare",
        "leaderboard",
        "official",
    ),
    "Analyse images": ("polar", "measure"),
}
"""The sections of `phspd --help`."""


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"phspd {version('phspd')}")
        raise typer.Exit


def _show_manual(wanted: bool) -> None:
    if wanted:
        typer.echo(manual_page("takes.md").parent)
        raise typer.Exit


def _root(
    _version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
    _manual: Annotated[
        bool,
        typer.Option(
            "--manual", callback=_show_manual, is_eager=True, help="Show the manual's folder."
        ),
    ] = False,
) -> None:
    """From cameras to a leaderboard: record, calibrate, annotate, build a dataset and score."""


def build_app() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_root)
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(app)
    _arrange_help(app)
    return app


def _arrange_help(app: typer.Typer) -> None:
    sections = {name: section for section, names in WORKFLOW.items() for name in names}
    for command in app.registered_commands:
        assert command.callback is not None
        command.name = command.name or command.callback.__name__.replace("_", "-")
        command.rich_help_panel = sections.get(command.name)
    for group in app.registered_groups:
        group.rich_help_panel = sections.get(str(group.name))
    places = {name: place for place, name in enumerate(sections)}
    app.registered_commands.sort(key=lambda command: places.get(str(command.name), len(places)))


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:  # otherwise the process is the caller's
        collect_garbage_rarely()
        # Pillow, which reads images' headers, warns a little below phspd's own limit.
        warnings.filterwarnings("ignore", "Image size .* decompression bomb")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A take's name must not fail a batch job whose log cannot spell it.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        build_app()(arguments, prog_name="phspd")
    except PhspdError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error}. Check the path, its permissions and free space.")
    except MemoryError:
        _fail("There is not enough memory. Check the inputs' sizes, or use fewer --workers.")


def _fail(message: str) -> NoReturn:
    typer.echo("\n".join(map(printable, f"Error: {message}".split("\n"))), err=True)
    sys.exit(1)
