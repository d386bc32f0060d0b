"""The interface between a camera's SDK and the recorder."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Annotated, ClassVar

import msgspec
import numpy as np
from msgspec import Meta

from phspd.errors import PhspdError
from phspd.geometry.camera import Camera, CameraKind, nominal_intrinsics
from phspd.sync.clock import Clock

Milliseconds = Annotated[float, Meta(ge=0, le=1000)]


@dataclass(frozen=True, eq=False)
class Frame:
    kind: CameraKind
    content: np.ndarray | bytes
    """Unmirrored counts, RGB, the camera's own JPEG, or `EVENT`s on the device's clock."""
    device_time: float
    """Seconds at the middle of the exposure, or at the last event."""
    host_time: float
    """Seconds when it reached this computer."""
    exposure: float | None = None


class DeviceSettings(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="driver"
):
    """A [devices.NAME] table. Each driver adds its own keys."""

    host: str
    serial: str = ""
    """Needed where a host has several devices of one make."""
    latency_ms: Milliseconds | None = None
    """The least time from the middle of an exposure to the frame's arrival, once measured."""

    def driver(self, name: str, clock: Clock) -> "Driver":
        raise NotImplementedError


class Driver(ABC):
    """One device. It is used from one thread, and opened once; any error ends its use."""

    typical_latency_s: ClassVar[float] = 0.033
    """Assumed, and added to each frame's uncertainty, until `latency_ms` is set."""
    period_s: float | None = None
    """Between the frames of a free-running camera; None for one that waits for `trigger`."""
    trigger_lead_s = 0.0
    """From a trigger to the middle of the exposure."""

    def __init__(self, name: str, clock: Clock):
        self.name, self.clock = name, clock
        self._cleanup = ExitStack()

    @abstractmethod
    def open(self) -> list[Camera]:
        """Start the device and describe its cameras, posed in the depth camera's frame."""

    @abstractmethod
    def read(self, timeout_s: float) -> list[Frame]:
        """The next unseen frames, oldest first; none if the time runs out."""

    def trigger(self) -> None:
        raise NotImplementedError

    def read_clock(self) -> float | None:
        """The device's clock now, if it can be asked."""
        return None

    def close(self) -> None:
        """Undo as much of `open` as was done, even for a device that has been unplugged."""
        with suppress(Exception):
            self._cleanup.close()

    def _unknown_lens(self, name: str, kind: CameraKind, width: int, height: int) -> Camera:
        K = nominal_intrinsics(width, height)
        return Camera(name, kind, self.name, width, height, K, has_intrinsics=False)


def choose_serial(wanted: str, found: list[str], model: str) -> str:
    if wanted in found or (not wanted and len(found) == 1):
        return wanted or found[0]
    if not found:
        raise PhspdError(
            f"No {model} is connected and free. Check its power and its USB 3 cable, and close "
            "other programs that use it."
        )
    problem = f"No {model} has serial {wanted}" if wanted else f"There are {len(found)} {model}s"
    raise PhspdError(f"{problem}. Check its cable, or set serial to one of: {', '.join(found)}.")


@contextmanager
def sdk_errors(kind: type[Exception], failure: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except kind as error:
        detail = str(error).partition("Stacktrace")[0].strip().rpartition("\n")[2]
        raise PhspdError(f"{failure}{f' ({detail})' if detail else ''}. {remedy}.") from error
