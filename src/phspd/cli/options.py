"""Arguments and options that mean the same on every command."""

import re
from pathlib import Path
from typing import Annotated

import typer

from phspd.annotation.building.settings import ColorViews
from phspd.annotation.settings import Keypoints, Recipe
from phspd.benchmark.tasks import Part
from phspd.errors import PhspdError
from phspd.simulation.settings import PolarizationMode

TakeArgument = Annotated[
    Path, typer.Argument(metavar="TAKE", help="A take's folder, a PHSPD root or a recording.")
]
DatasetArgument = Annotated[Path, typer.Argument(metavar="DATASET", help="A dataset's folder.")]
DatasetOut = Annotated[Path, typer.Option(metavar="DATASET", help="The dataset's folder.")]
ConfigArgument = Annotated[Path, typer.Argument(metavar="CONFIG", help="The rig's TOML file.")]
BOARD_HELP = (
    "Such as charuco:7x5:0.15:0.115:4X4_50 or chessboard:9x6:0.1: the squares across and down, "
    "a square's side and a marker's in metres, and the markers' dictionary."
)
TakeName = Annotated[
    str | None,
    typer.Option("--take", metavar="NAME", help="Which one, where the folder holds several."),
]
RigFile = Annotated[
    Path | None,
    typer.Option("--rig", metavar="FILE", help="A calibration to use in place of the take's own."),
]
BodyFile = Annotated[
    Path | None,
    typer.Option(
        "--body", metavar="FILE", help="An SMPL .pkl or .npz to use in place of the open body."
    ),
]
Frames = Annotated[
    str | None,
    typer.Option(
        "--frames", metavar="A:B", help="From A up to, not including, B. :30 is the first 30."
    ),
]
Length = Annotated[
    str | None, typer.Option("--frames", metavar="N", help="How many to render; :N means the same.")
]
Seed = Annotated[
    int, typer.Option(min=0, max=2**63 - 1, help="The same seed gives the same result.")
]
Devices = Annotated[
    str | None, typer.Option("--devices", metavar="A,B", help="Use only these devices.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON for scripts.")]
Gpu = Annotated[
    bool | None, typer.Option("--gpu/--no-gpu", help="By default a GPU is used when there is one.")
]
RecipeChoice = Annotated[
    Recipe, typer.Option(case_sensitive=False, help="`paper` is the published method, and slow.")
]
KeypointChoice = Annotated[
    Keypoints | None,
    typer.Option(
        case_sensitive=False, help="By default `files` if the take has any, else `depth`."
    ),
]
OpenPoseModels = Annotated[
    Path | None, typer.Option(metavar="DIR", help="OpenPose's models, for --keypoints openpose.")
]
CameraWait = Annotated[float, typer.Option(min=0, help="Seconds to wait for the cameras.")]
WorkerCount = Annotated[
    int | None,
    typer.Option(min=0, help="Local processes: by default one a core; 0 works in this one."),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Use this Dask scheduler's workers.")
]
ColorChoice = Annotated[
    ColorViews, typer.Option(case_sensitive=False, help="Which colour views to pack.")
]
PolarizationChoice = Annotated[
    PolarizationMode,
    typer.Option(case_sensitive=False, help="`paper` is HumanSfP's own synthesis."),
]
PartChoice = Annotated[
    Part, typer.Option(case_sensitive=False, help="Choose settings on `validation`, never `test`.")
]
SplitFile = Annotated[
    Path | None,
    typer.Option("--split", metavar="FILE", help="A CSV of subject,part for a split of your own."),
]
MethodOptions = Annotated[
    list[str] | None,
    typer.Option("--option", "-o", metavar="NAME=VALUE", help="One of the method's options."),
]


def parse_frames(text: str | None) -> range | None:
    if text is None:
        return None
    if text.strip().isdecimal():
        raise PhspdError(
            f"--frames '{text}' is not a range. Write :{int(text)} for the first {int(text)} "
            f"frames, or {int(text)}:{int(text) + 1} for that one."
        )
    try:
        start, stop = (part.strip() for part in text.split(":"))
        frames = range(int(start or 0), int(stop or 2**62))
    except ValueError:
        frames = range(0)
    if not frames or frames.start < 0:
        raise PhspdError(f"--frames '{text}' is not a range. Write it as 10:50, 10: or :50.")
    return frames


def parse_length(text: str) -> int:
    if not (count := re.fullmatch(r"(?:0?:)?(\d{1,9})", text.replace(" ", ""))):
        raise PhspdError(f"--frames '{text}' is not a length. Write it as 30, :30 or 0:30.")
    return int(count[1])


def parse_names(text: str | None) -> tuple[str, ...] | None:
    return None if text is None else tuple(n.strip() for n in text.split(",") if n.strip())


def parse_options(texts: list[str] | None) -> dict[str, str]:
    options = {}
    for text in texts or []:
        name, equals, value = text.partition("=")
        if not equals:
            raise PhspdError(f"--option '{text}' has no value. Write it as NAME=VALUE.")
        options[name.strip().replace("-", "_")] = value.strip()
    return options


def read_shape(labels: Path | None, body: Path | None) -> tuple[float, ...] | None:
    if labels is None:
        return None
    from phspd.body.loading import body_for_labels
    from phspd.storage.labels import read_labels

    known = read_labels(labels)
    body_for_labels(known.body_model, body)
    return tuple(known.betas.tolist())
