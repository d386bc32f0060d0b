"""How to build a dataset. Importing this needs no numpy."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from phspd.annotation.normals.settings import NormalSettings
from phspd.annotation.settings import AnnotationSettings

ColorViews = Literal["all", "nearest", "none"]


@dataclass(frozen=True)
class Compute:
    """Where the work is done. It has no effect on the result."""

    workers: int | None = None
    """Local processes; by default one for each core, up to 16. With 0, this process does it all."""
    scheduler: str | None = None
    """A Dask scheduler's address, to use its workers instead."""


@dataclass(frozen=True)
class BuildSettings:
    annotation: AnnotationSettings = field(default_factory=lambda: AnnotationSettings(pictures=0))
    normals: NormalSettings = field(default_factory=NormalSettings)
    rig: Path | None = None
    devices: tuple[str, ...] | None = None
    """The depth devices to use. Devices without depth, such as the polarization camera, stay."""
    color: ColorViews = "all"
    subjects: Path | None = None
    """By default the table of the last build, else subjects.csv among the takes."""
    blur_faces: bool | None = None
    """By default as in the last build, so that forgetting it exposes nobody."""
    about: Path | None = None
    """By default about.toml among the takes, else what the dataset says already."""
    names: tuple[str, ...] | None = None
    """To make the dataset of only some takes, by their paths below the folder of takes."""
