"""What a master asks and a node answers. Every field is checked as it is decoded."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from phspd.sync.clock import ClockFit, Seconds

MAX_FPS = 120
MAX_FRAMES = 1_000_000
DEVICE_NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}"

TakeId = Annotated[str, Meta(pattern=r"\A[0-9]{8}-[0-9]{6}-[0-9a-f]{8}\Z")]
FileName = Annotated[str, Meta(pattern=rf"\A{DEVICE_NAME}-[0-9]{{3,6}}\.mcap\Z")]
Fps = Annotated[float, Meta(ge=1, le=MAX_FPS)]
FrameCount = Annotated[int, Meta(ge=0, le=MAX_FRAMES)]
Size = Annotated[int, Meta(ge=0, le=2**60)]
SyncMode = Literal["nearest", "paper"]


class Fields(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Message(Fields, frozen=True, tag=True):
    pass


class Plan(Fields, frozen=True):
    """All that a node needs to record a take to its end, should it hear nothing more."""

    take: TakeId
    start: Seconds
    """Tick 0 on the master's clock."""
    fps: Fps
    frames: FrameCount
    mode: SyncMode = "nearest"
    infrared: bool = False
    about: dict[str, Any] = {}

    @property
    def seconds(self) -> float:
        return self.frames / self.fps


class CameraStatus(Fields, frozen=True):
    name: str
    kind: str
    rate: float
    """Frames a second from the camera, of which only some are kept."""
    time: Seconds
    """Of the newest frame, on the node's clock."""
    uncertainty: float
    exposure: float | None
    kept: int = 0
    dropped: int = 0
    skew: float | None = None
    """Seconds from its tick to the newest kept frame."""


class DeviceStatus(Fields, frozen=True):
    name: str
    problem: str | None
    period: Annotated[float, Meta(ge=1e-4, le=100)] | None = None
    """Of a free-running camera."""
    cameras: tuple[CameraStatus, ...] = ()
    rig: dict[str, Any] | None = None


class Hello(Message, frozen=True):
    pass


class Welcome(Message, frozen=True):
    host: str
    run: str
    """Changes when the node restarts, as its clock may have."""


class Ping(Message, frozen=True):
    pass


class Pong(Message, frozen=True):
    time: Seconds


class Update(Message, frozen=True):
    """Repeated for as long as the master runs, which is how a restarted node rejoins."""

    clock: ClockFit
    """From the node's clock to the master's."""
    plan: Plan | None = None


class Status(Message, frozen=True):
    devices: tuple[DeviceStatus, ...]
    free_bytes: Size
    recording: TakeId | None = None
    seconds_left: float = 0.0


class Grab(Message, frozen=True):
    take: TakeId
    frame: FrameCount


class Preview(Message, frozen=True):
    camera: str


class Done(Message, frozen=True):
    pass


class Measure(Message, frozen=True):
    camera: str


class Measures(Message, frozen=True):
    level: float
    """Mean brightness from 0 to 1; for depth, the share of pixels with a reading."""
    clipped: float
    bytes_per_s: float


class TimeDisk(Message, frozen=True):
    pass


class DiskSpeed(Message, frozen=True):
    bytes_per_s: float


class ListFiles(Message, frozen=True):
    take: TakeId


class Files(Message, frozen=True):
    sizes: dict[FileName, Size]
    recording: bool
    seconds_left: float = 0.0


class ReadBlock(Message, frozen=True):
    take: TakeId
    file: FileName
    offset: Size
    have: str | None = None
    """The SHA-256 of the master's copy of this block, which is then sent only if it differs."""


class Block(Message, frozen=True):
    same: bool


class Refusal(Message, frozen=True):
    reason: str


Request = Hello | Ping | Update | Grab | Preview | Measure | TimeDisk | ListFiles | ReadBlock
Reply = Welcome | Pong | Status | Done | Measures | DiskSpeed | Files | Block | Refusal
