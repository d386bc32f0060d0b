"""The cameras of one studio, in one world frame."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from phspd.errors import PhspdError
from phspd.geometry.camera import Camera, CameraKind
from phspd.text import folded


@dataclass(frozen=True, eq=False)
class Rig:
    cameras: tuple[Camera, ...]
    fps: float = 15.0
    calibrated: bool = True
    """False for a take recorded before calibration: poses, and perhaps lenses, are unknown."""

    def __getitem__(self, name: str) -> Camera:
        for camera in self.cameras:
            if camera.name == name:
                return camera
        names = ", ".join(camera.name for camera in self.cameras)
        raise PhspdError(f"The rig has no camera '{name}'. Choose from: {names}.")

    def of_kind(self, kind: CameraKind) -> tuple[Camera, ...]:
        return tuple(camera for camera in self.cameras if camera.kind == kind)

    def sibling(self, camera: Camera, kind: CameraKind) -> Camera | None:
        """The camera of `kind` on the same device, if there is one."""
        return next((other for other in self.of_kind(kind) if other.device == camera.device), None)

    @property
    def devices(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(camera.device for camera in self.cameras))

    def only_devices(self, devices: Iterable[str]) -> "Rig":
        spellings = {folded(device): device for device in self.devices}
        wanted = {d if d in self.devices else spellings.get(folded(d), d) for d in devices}
        if unknown := sorted(wanted - set(self.devices)):
            raise PhspdError(
                f"The rig has no device '{unknown[0]}'. Choose from: {', '.join(self.devices)}."
            )
        return replace(self, cameras=tuple(c for c in self.cameras if c.device in wanted))
