"""How to annotate. Importing this needs no numpy, so the command line can show its choices."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Recipe = Literal["tuned", "paper"]
Keypoints = Literal["files", "depth", "openpose"]


@dataclass(frozen=True)
class AnnotationSettings:
    recipe: Recipe = "tuned"
    keypoints: Keypoints | None = None
    """By default `files` when the take has them, else `depth`."""
    frames: range | None = None
    body: Path | None = None
    """An SMPL file to use in place of the open body."""
    betas: tuple[float, ...] | None = None
    """The subject's shape where it is known already; the clothes are still fitted."""
    gpu: bool | None = None
    """By default a GPU is used when there is one."""
    openpose_models: Path | None = None
    pictures: int = 2
    """How many frames to draw: the most doubtful, then others spread over the take."""
