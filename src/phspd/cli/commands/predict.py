"""`phspd predict`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from phspd.cli.options import BodyFile, Gpu, MethodOptions, PartChoice, SplitFile, parse_options
from phspd.cli.output import print_notes
from phspd.errors import PhspdError


def register(app: typer.Typer) -> None:
    app.command()(predict)


def predict(
    run: Annotated[
        Path, typer.Argument(metavar="RUN", help="A trained run, or a method such as heightfp.")
    ],
    inputs: Annotated[
        list[Path],
        typer.Argument(metavar="DATASET|IMAGE...", help="A dataset, or the files of one image."),
    ],
    out: Annotated[Path, typer.Option(help="A new folder for the submission or the results.")],
    option: MethodOptions = None,
    part: PartChoice = "test",
    name: Annotated[str | None, typer.Option(help="The name on the leaderboard.")] = None,
    split: SplitFile = None,
    intrinsics: Annotated[
        str | None, typer.Option(metavar="FX,FY,CX,CY", help="Of IMAGE, in one channel's pixels.")
    ] = None,
    box: Annotated[
        str | None, typer.Option(metavar="X,Y,W,H", help="The person in IMAGE; by default all.")
    ] = None,
    mask: Annotated[Path | None, typer.Option(help="The person in IMAGE, in white.")] = None,
    body: BodyFile = None,
    gpu: Gpu = None,
) -> None:
    """Make a submission from a dataset, or normals, a body and pictures from one image."""
    options = parse_options(option)
    lens, place = _four("--intrinsics", intrinsics, float), _four("--box", box, int)
    from phspd.storage.dataset.layout import is_dataset

    if len(inputs) == 1 and is_dataset(inputs[0]):
        from phspd.benchmark.predicting import predict_dataset

        if lens or place or mask:
            raise PhspdError("A dataset has its own intrinsics, boxes and masks. Leave them out.")
        count = predict_dataset(
            run,
            inputs[0],
            out,
            part=part,
            name=name,
            options=options,
            split=split,
            body=body,
            gpu=gpu,
            show_progress=True,
        )
        typer.echo(f"Wrote predictions for {count} frames to {out}")
        return

    from phspd.benchmark.image_prediction import observe_image, predict_image
    from phspd.benchmark.runs import open_run
    from phspd.files import atomic_folder

    method, record = open_run(run, options, body, gpu)
    observation = observe_image(method, inputs, lens, place, mask)
    with atomic_folder(out) as folder:
        found = predict_image(method, observation, folder)
    typer.echo(f"Wrote {', '.join(sorted(file.name for file in out.iterdir()))} to {out}")
    if lens is None and found.mesh is not None:
        print_notes(["without --intrinsics the body's distance is a guess."])
    if record.synthetic:
        print_notes(["this run learned from synthetic images, not from real ones."])


def _four(option: str, text: str | None, kind: type) -> Any:
    if text is None:
        return None
    try:
        a, b, c, d = map(kind, text.split(","))
    except ValueError as error:
        raise PhspdError(
            f"{option} '{text}' is not four numbers. Write them as 120,40,260,430."
        ) from error
    return a, b, c, d
