"""`phspd measure` and `phspd score-groups`"""

from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from phspd.cli.options import (
    AsJson,
    BodyFile,
    Devices,
    Frames,
    Gpu,
    MethodOptions,
    PartChoice,
    RigFile,
    SplitFile,
    TakeName,
    parse_frames,
    parse_names,
    parse_options,
)
from phspd.cli.output import print_json, print_lines, print_notes
from phspd.errors import PhspdError

ShapeRun = Annotated[
    Path, typer.Argument(metavar="RUN", help="A run of group-shape, or of any method of shape.")
]


def register(app: typer.Typer) -> None:
    app.command()(measure)
    app.command()(score_groups)


def measure(
    run: ShapeRun,
    images: Annotated[
        list[Path],
        typer.Argument(metavar="IMAGES...", help="Photographs of one person, a folder, or a take."),
    ],
    height: Annotated[
        str | None, typer.Option(metavar="175cm", help="If known. It narrows the intervals.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default a new ./measurements-N.")
    ] = None,
    take: TakeName = None,
    frames: Frames = None,
    devices: Devices = None,
    rig: RigFile = None,
    option: MethodOptions = None,
    body: BodyFile = None,
    gpu: Gpu = None,
    as_json: AsJson = False,
) -> None:
    """Measure a person's girths, with intervals, and draw the body coloured by uncertainty."""
    from phspd.benchmark.group_shape.measuring import measure_images, open_shape_run, read_photos
    from phspd.benchmark.group_shape.tapes import parse_height
    from phspd.files import atomic_folder
    from phspd.storage.finding import find_takes
    from phspd.storage.opening import open_take

    metres, wanted = None if height is None else parse_height(height), parse_frames(frames)
    method, _ = open_shape_run(run, parse_options(option), body, gpu)
    first = images[0]
    is_take = first.suffix.lower() in (".mkv", ".mcap") or any(
        take is not None or found.path == first for found in find_takes(first)
    )
    out = out or next(path for n in count(1) if not (path := Path(f"measurements-{n}")).exists())
    with atomic_folder(out) as folder:
        if is_take and len(images) == 1:
            from phspd.benchmark.group_shape.take_views import take_pictures

            opened = open_take(first, take, rig, parse_names(devices))
            measured = measure_images(
                method, take_pictures(opened, method.view, wanted, gpu), metres
            )
        elif is_take or take or wanted or devices or rig:
            raise PhspdError("Give one take alone, or photographs without a take's options.")
        else:
            measured = measure_images(
                method, read_photos(method, images, show_progress=True), metres
            )
        measured.write(folder)
    if as_json:
        print_json(measured.record())
    else:
        print_lines(measured.lines())
    typer.echo(f"Wrote the measurements and a picture to {out}", err=True)
    if metres is None:
        print_notes(["a picture shows no scale. Give --height if you know it."])


def score_groups(
    run: ShapeRun,
    people: Annotated[
        Path,
        typer.Argument(metavar="DATASET|PEOPLE", help="Or a folder of each person's photographs."),
    ],
    tapes: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A CSV of subject and tape measurements.")
    ] = None,
    occlusion: Annotated[bool, typer.Option(help="Hide parts of half of the images.")] = False,
    known_height: Annotated[bool, typer.Option(help="Tell the method each height.")] = False,
    part: PartChoice = "test",
    split: SplitFile = None,
    option: MethodOptions = None,
    body: BodyFile = None,
    gpu: Gpu = None,
    as_json: AsJson = False,
) -> None:
    """Score girths for groups of 1, 2, 4 and 8 images, by each way of combining them."""
    from phspd.benchmark.group_shape import scoring, subjects
    from phspd.benchmark.group_shape.measuring import open_shape_run
    from phspd.benchmark.splits import select_part
    from phspd.storage.dataset.layout import is_dataset
    from phspd.storage.dataset.reader import Dataset

    method, record = open_shape_run(run, parse_options(option), body, gpu)
    if is_dataset(people):
        frames = select_part(Dataset(people), part, split)
        if part == "test":
            subjects.require_unseen(record, frames)
        found = subjects.dataset_subjects(method, frames, tapes, show_progress=True)
    elif tapes is None:
        raise PhspdError(f"{people} is not a dataset. For photographs, give --tapes FILE.")
    else:
        found = subjects.photographed_subjects(method, people, tapes, show_progress=True)
    scores = scoring.score_groups(method, found, occlusion, known_height)
    if as_json:
        print_json([score._asdict() for score in scores])
    else:
        print_lines(scoring.score_lines(scores))
