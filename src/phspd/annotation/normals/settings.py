"""The choices for `phspd normals`. Importing this needs no numpy."""

from dataclasses import dataclass
from typing import Literal

from phspd.errors import PhspdError

MOST_NEIGHBOURS = 3


@dataclass(frozen=True)
class NormalSettings:
    recipe: Literal["tuned", "paper"] = "tuned"
    camera: str | None = None
    """The target. By default the polarization camera, else the first colour or depth camera."""
    neighbours: int = 1
    """Frames on each side that the tuned recipe also fuses."""
    align: bool = True
    """Whether the tuned recipe corrects the last millimetres of calibration on the person."""

    def __post_init__(self) -> None:
        if self.recipe not in ("tuned", "paper"):
            raise PhspdError(f"There is no recipe '{self.recipe}'. Use tuned or paper.")
        if not 0 <= self.neighbours <= MOST_NEIGHBOURS:
            raise PhspdError(
                f"Cannot fuse {self.neighbours} neighbouring frames. Use 0 to {MOST_NEIGHBOURS}."
            )
