"""`phspd score`"""

from pathlib import Path
from typing import Annotated

import typer

from phspd.benchmark.tasks import METRICS
from phspd.cli.options import (
    AsJson,
    BodyFile,
    DatasetArgument,
    PartChoice,
    SplitFile,
    parse_names,
)
from phspd.cli.output import print_json, print_lines, print_notes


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
        print_json(msgspec.to_builtins(result))
    else:
        print_lines(result_lines(result))
    print_notes(result.messages)
    if out is not None:
        write_result(out, result)
