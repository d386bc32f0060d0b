"""What to simulate. Importing this needs no numpy, so the command line can show its defaults."""

import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from phspd.errors import PhspdError

if TYPE_CHECKING:
    import numpy as np

    from phspd.geometry.rig import Rig

PolarizationMode = Literal["realistic", "paper"]
SENSORS = ("depth", "keypoints", "color", "polarization", "event", "infrared")
DEFAULT_SECONDS = 2.0
MAX_FRAMES = 200_000


@dataclass(frozen=True)
class StudioSettings:
    rig: "str | Path | Rig" = "v1"
    """`v1`, `v2`, a calibration file or a rig."""
    seed: int = 0
    action: str | None = None
    """A generated action, or `slow`, `medium` or `fast` for one of that group; by default any."""
    motion: Path | None = None
    """A BVH or AMASS file to play in place of an action."""
    frames: int | None = None
    seconds: float | None = None
    """With neither, a motion file's whole length, or two seconds of an action."""
    person_seed: int | None = None
    """Share it between takes to keep one subject. By default it is `seed`."""
    clothes_m: float | None = None
    """By default anything from tight to baggy."""
    detail: int = 1
    """0, 1 or 2: the subject's mesh has edges of about 20, 11 or 6 mm."""
    bystander: bool = False
    sensors: tuple[str, ...] = SENSORS[:-1]
    """What to write, of what the rig has. `infrared` adds such a camera to each depth camera."""
    polarization: PolarizationMode = "realistic"
    in_step: bool = False
    """All devices expose at the trigger and drop nothing; by default each has its own clock."""
    drop_rate: float = 0.005
    timestamps: bool = True
    calibration_error: float = 1.0
    """A multiple of a good calibration's error; 0 writes the true rig."""

    def __post_init__(self) -> None:
        if self.action is not None and self.motion is not None:
            raise PhspdError("Give an action or a motion file, not both.")
        if self.frames is not None and self.seconds is not None:
            raise PhspdError("Give the length in frames or in seconds, not both.")
        if not self.sensors or not set(self.sensors) <= set(SENSORS):
            given = ",".join(self.sensors)
            raise PhspdError(
                f"'{given}' is not a list of sensors. Choose from: {', '.join(SENSORS)}."
            )
        if self.polarization not in get_args(PolarizationMode):
            raise PhspdError(f"There is no mode '{self.polarization}'. Use realistic or paper.")
        limits = {
            "seed": (0, 2**63 - 1),
            "person_seed": (0, 2**63 - 1),
            "frames": (1, MAX_FRAMES),
            "seconds": (0.001, 3500),
            "clothes_m": (0, 0.06),
            "detail": (0, 2),
            "drop_rate": (0, 0.9),
            "calibration_error": (0, 100),
        }
        for name, (least, most) in limits.items():
            value = getattr(self, name)
            if value is not None and not least <= value <= most:
                raise PhspdError(f"{name} is {value}. Give a value from {least} to {most}.")

    @property
    def subject_seed(self) -> int:
        return self.seed if self.person_seed is None else self.person_seed

    def rng(self, *purpose: object) -> "np.random.Generator":
        """Random numbers for one purpose, which no other setting or order of calls disturbs."""
        import numpy as np

        return np.random.default_rng([self.seed, *(zlib.crc32(str(p).encode()) for p in purpose)])
