"""What to synthesize. Importing this needs no numpy."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from phspd.simulation.settings import PolarizationMode

SizeName = Literal["tiny", "small", "full"]


class Share(NamedTuple):
    takes: int
    """For each subject. Every take has its own clothes, room, light and motion."""
    frames: int
    """In each take."""


@dataclass(frozen=True)
class Size:
    name: str
    pixels: int
    """The side of a crop."""
    detail: int
    """Of the clothed mesh, as `make_person` takes it."""
    points: int
    """The most in a point cloud."""
    train: Share
    validation: Share
    test: Share


SIZES: dict[SizeName, Size] = {
    "tiny": Size("tiny", 64, 0, 4096, Share(4, 2), Share(2, 8), Share(2, 8)),
    "small": Size("small", 128, 1, 8192, Share(32, 4), Share(8, 8), Share(12, 8)),
    "full": Size("full", 256, 2, 16384, Share(160, 6), Share(16, 8), Share(24, 8)),
}


@dataclass(frozen=True)
class SynthesisSettings:
    size: Size = SIZES["tiny"]
    seed: int = 0
    polarization: PolarizationMode = "realistic"
    """`paper` is the synthesis of HumanSfP's supplement. All else is the same in both."""
