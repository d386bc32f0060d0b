"""`phspd leaderboard`"""

from pathlib import Path
from typing import Annotated

import typer

from phspd.cli.output import print_lines
from phspd.text import align_columns


def register(app: typer.Typer) -> None:
    app.command()(leaderboard)


def leaderboard(
    results: Annotated[
        list[Path],
        typer.Argument(metavar="RESULTS", help="Files from `phspd score`, or folders of them."),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A folder for the page and tables.")],
) -> None:
    """Rank results, and write them as a page, Markdown, CSV and LaTeX."""
    from phspd.benchmark.leaderboard.publishing import PAGE, write_leaderboard
    from phspd.benchmark.leaderboard.tables import board_table

    for board in write_leaderboard(results, out):
        table = board_table(board)
        brief = [row[: table.text_columns + 2] for row in (table.header, *table.rows)]
        print_lines([table.title, table.note, *align_columns(brief), ""])
    typer.echo(f"Open {out / PAGE}")
