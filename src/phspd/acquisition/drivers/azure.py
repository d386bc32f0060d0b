"""Azure Kinect, through pyk4a."""

import threading
from contextlib import suppress
from typing import Any, Literal

from phspd.acquisition.drivers.base import (
    DeviceSettings,
    Driver,
    Frame,
    Milliseconds,
    choose_serial,
    sdk_errors,
)
from phspd.errors import PhspdError, import_extra, manual_page
from phspd.geometry.camera import Camera, CameraKind
from phspd.storage.azure_calibration import COLOR_MODES, DEPTH_MODES, azure_cameras
from phspd.sync.clock import Clock

SUBORDINATE_STEP_US = 160
MAX_CHAIN = 10
EXPOSURES_US = {
    50: (500, 1250, 2500, 10000, 20000, 30000),
    60: (500, 1250, 2500, 8330, 16670, 33330),
}

# Reading a serial number means opening the device, which shuts out any other thread's search.
_searching = threading.Lock()


class AzureSettings(DeviceSettings, frozen=True, kw_only=True, tag="azure"):
    depth_mode: Literal["NFOV_UNBINNED", "NFOV_2X2BINNED", "WFOV_2X2BINNED", "WFOV_UNBINNED"] = (
        "NFOV_UNBINNED"
    )
    color_mode: Literal["720P", "1080P", "1440P", "1536P", "2160P", "3072P"] = "1536P"
    exposure_ms: Milliseconds = 10.0
    """The nearest step that does not flicker is used. Automatic exposure would break wired sync."""
    mains_hz: Literal[50, 60] = 50
    wired: bool = True
    chain_position: int | None = None
    """0 for the chain's master. `read_config` fills this in from the order of the file."""

    @property
    def sensor_fps(self) -> int:
        return 15 if self.depth_mode == "WFOV_UNBINNED" or self.color_mode == "3072P" else 30

    def driver(self, name: str, clock: Clock) -> Driver:
        return AzureKinect(name, clock, self)


class AzureKinect(Driver):
    def __init__(self, name: str, clock: Clock, settings: AzureSettings):
        super().__init__(name, clock)
        self._settings = settings
        self.period_s = 1 / settings.sensor_fps

    def open(self) -> list[Camera]:
        self._sdk = sdk = import_extra("pyk4a", "azure")
        settings = self._settings
        remedy = (
            "Check its power, give it a USB 3 controller of its own, and see "
            f"{manual_page('recording.md')}"
        )
        with sdk_errors(sdk.K4AException, "The Azure Kinect did not start", remedy):
            with _searching:
                self._device = device = self._find(self._config())
            self._cleanup.callback(_release, device)
            self._check_cables(*device.sync_jack_status)
            device.powerline_frequency = 1 if settings.mains_hz == 50 else 2
            steps = EXPOSURES_US[settings.mains_hz]
            exposure_us = min(steps, key=lambda step: abs(step - 1000 * settings.exposure_ms))
            device.exposure, self._exposure = exposure_us, exposure_us / 1e6
            device.start()
            calibration = device.calibration_raw
        sizes = DEPTH_MODES[settings.depth_mode][0], COLOR_MODES[settings.color_mode][0]
        return list(azure_cameras(calibration, self.name, *sizes).values())

    def read(self, timeout_s: float) -> list[Frame]:
        remedy = "Check its power and its USB cable"
        with sdk_errors(self._sdk.K4AException, "The Azure Kinect stopped", remedy):
            try:
                capture = self._device.get_capture(timeout=round(1000 * timeout_s))
            except self._sdk.K4ATimeoutException:
                return []
        frames = []
        images: dict[CameraKind, str] = {"depth": "depth", "infrared": "ir", "color": "color"}
        for kind, key in images.items():
            if (image := getattr(capture, key)) is not None:
                frames.append(
                    Frame(
                        kind,
                        image.tobytes() if kind == "color" else image.copy(),
                        getattr(capture, f"{key}_timestamp_usec") / 1e6,
                        getattr(capture, f"{key}_system_timestamp_nsec") / 1e9,
                        self._exposure if kind == "color" else None,
                    )
                )
        return frames

    def _config(self) -> Any:
        sdk, position = self._sdk, self._settings.chain_position
        role = "STANDALONE" if position is None else "SUBORDINATE" if position else "MASTER"
        return sdk.Config(
            color_resolution=sdk.ColorResolution[f"RES_{self._settings.color_mode}"],
            color_format=sdk.ImageFormat.COLOR_MJPG,
            depth_mode=sdk.DepthMode[self._settings.depth_mode],
            camera_fps=sdk.FPS[f"FPS_{self._settings.sensor_fps}"],
            synchronized_images_only=False,  # a lost colour image must not cost the depth
            wired_sync_mode=sdk.WiredSyncMode[role],
            subordinate_delay_off_master_usec=SUBORDINATE_STEP_US * (position or 0),
        )

    def _find(self, config: Any) -> Any:
        free = {}
        for index in range(self._sdk.connected_device_count()):
            # With thread_safe=True, waiting for a frame would stop every other thread.
            device = self._sdk.PyK4A(config, device_id=index, thread_safe=False)
            with suppress(self._sdk.K4AException):  # in use, perhaps by this node
                device.open()
                try:
                    free[device.serial] = device
                finally:
                    device.close()
        device = free[choose_serial(self._settings.serial, list(free), "Azure Kinect")]
        device.open()
        return device

    def _check_cables(self, sync_in: bool, sync_out: bool) -> None:
        position = self._settings.chain_position
        if position is not None and not (sync_in if position else sync_out):
            role, jack = ("a subordinate", "Sync In") if position else ("the master", "Sync Out")
            raise PhspdError(
                f"It is {role} of the Azure Kinects, but its {jack} has no cable. Wire them in "
                "the order of the configuration, or set wired = false."
            )


def _release(device: Any) -> None:
    try:
        if device.is_running:
            device.stop()
    finally:
        device.is_running = False  # or pyk4a tries again when the object is collected
        if device.opened:
            device.close()
