"""What commands print: results on standard output, and notes on standard error."""

import json
from collections.abc import Iterable

import typer

from phspd.text import printable


def print_lines(lines: Iterable[str]) -> None:
    typer.echo("\n".join(map(printable, lines)))


def print_json(content: object) -> None:
    typer.echo(json.dumps(content, indent=2))


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        typer.echo(f"Note: {printable(note)}", err=True)
