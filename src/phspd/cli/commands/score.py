"""`phspd score`"""

from pathlib import Path
from typing import Annotated

import typer

from phspd.benchmark.tasks import METRICS, Part
from phspd.cli.commands.dataset import DatasetArgument
from phspd.cli.options import AsJson, BodyFile, parse_names
from phspd.text import printable

PartChoice = Annotated[
    Part, typer.Option(case_sensitive=False, help="Choose settings on `validation`, never `test`.")
]
SplitFile = Annotated[
    Path | None,
    typer.Option("--split", metavar="FILE", help="A CSV of subject,part for a split of your own."),
]


def register(app: typer.Typer) -> None:
    app.command()(score)


def score(
    dataset: DatasetArgument,
    submission: Annotated[
        Path, typer.Argument(metavar="SUBMISSION", help="What `phspd predict` wrote.")
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the result for `phspd leaderboard`.")
    ] = None,
    part: PartChoice = "test",
    tasks: Annotated[
        str | None, typer.Option(metavar="A,B", help=f"Only some of: {', '.join(METRICS)}.")
    ] = None,
    split: SplitFile = None,
    body: BodyFile = None,
    as_json: AsJson = False,
) -> None:
    """Check a submission and score it, with intervals and breakdowns."""
    import json

    import msgspec

    from phspd.benchmark.result import require_result_path, write_result
    from phspd.benchmark.scoring.report import result_lines
    from phspd.benchmark.scoring.score import score_submission

    if out is not None:
        require_result_path(out)
    result = score_submission(
        dataset,
        submission,
        part=part,
        tasks=parse_names(tasks and tasks.lower()),
        split=split,
        body=body,
        show_progress=True,
    )
    if as_json:
        typer.echo(json.dumps(msgspec.to_builtins(result), indent=2))
    else:
        typer.echo("\n".join(map(printable, result_lines(result))))
    for message in result.messages:
        typer.echo(f"Note: {printable(message)}", err=True)
    if out is not None:
        write_result(out, result)
