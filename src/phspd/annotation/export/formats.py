"""The formats on offer and the choices that they share. Importing this is cheap."""

from dataclasses import dataclass
from pathlib import Path

SUFFIXES: dict[str, str | None] = {
    "mesh": ".npz",
    "phspd": None,
    "amass": ".npz",
    "smpl": ".smpl",
    "bvh": ".bvh",
    "trc": ".trc",
    "glb": ".glb",
    "coco": ".json",
    "easymocap": None,
    "video": ".mp4",
}
"""None is a folder. Each format is written by `write(source, out)` in the module of its name."""
GENDERS = ("neutral", "male", "female")


@dataclass(frozen=True)
class ExportOptions:
    frames: range | None = None
    body: Path | None = None
    """The model that the labels were made with; by default the one in annotation.json."""
    smpl: Path | None = None
    """An SMPL model to refit the labels to, for formats that store SMPL's betas."""
    gender: str | None = None
    """Of that model; by default read from its file name."""
    take: Path | None = None
    """Where the take is, if it has moved since it was annotated."""
    take_name: str | None = None
    """Its name in a dataset, or in a PHSPD root; there by default the one in annotation.json."""
    rig: Path | None = None
    """By default the rig.json beside the labels."""
    name: str | None = None
    """The sequence's name in a PHSPD root."""
    show_progress: bool = False
