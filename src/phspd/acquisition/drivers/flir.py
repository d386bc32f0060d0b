"""FLIR's Blackfly S polarization camera, through Spinnaker's PySpin, on a software trigger."""

import importlib
from contextlib import AbstractContextManager
from typing import Any, Literal

from phspd.acquisition.drivers.base import (
    DeviceSettings,
    Driver,
    Frame,
    Milliseconds,
    choose_serial,
    sdk_errors,
)
from phspd.errors import PhspdError
from phspd.geometry.camera import Camera
from phspd.sync.clock import Clock

TIMEOUT_CODE = -1011
BUFFERS = 16


class FlirSettings(DeviceSettings, frozen=True, kw_only=True, tag="flir"):
    exposure_ms: Milliseconds = 8.0
    gain_db: float = 0.0
    bits: Literal[8, 16] = 8

    def driver(self, name: str, clock: Clock) -> Driver:
        return FlirPolarization(name, clock, self)


class FlirPolarization(Driver):
    def __init__(self, name: str, clock: Clock, settings: FlirSettings):
        super().__init__(name, clock)
        self._settings = settings
        self._camera: Any = None  # the only reference: Spinnaker aborts if one outlives the system

    def open(self) -> list[Camera]:
        self._sdk = _import_pyspin()
        with self._errors("did not start", "Close SpinView, and check exposure_ms and gain_db"):
            self._find()
            self._camera.Init()
            self._cleanup.callback(lambda: self._camera.DeInit())
            self._configure_image()
            self._configure_stream()
            self._camera.BeginAcquisition()
            self._cleanup.callback(lambda: self._camera.EndAcquisition())
            self._exposure = self._camera.ExposureTime.GetValue() / 1e6
            size = self._camera.Width.GetValue() // 2, self._camera.Height.GetValue() // 2
        self.trigger_lead_s = self._exposure / 2
        self._find_stamp_instant()
        return [self._unknown_lens(self.name, "polarization", *size)]

    def trigger(self) -> None:
        with self._errors():
            self._camera.TriggerSoftware.Execute()

    def read_clock(self) -> float:
        with self._errors():
            self._camera.TimestampLatch.Execute()
            return self._camera.TimestampLatchValue.GetValue() / 1e9

    def read(self, timeout_s: float) -> list[Frame]:
        with self._errors():
            try:
                image = self._camera.GetNextImage(max(1, round(1000 * timeout_s)))
            except self._sdk.SpinnakerException as error:
                if error.errorcode == TIMEOUT_CODE:
                    return []
                raise
            try:
                arrived = self.clock()
                if image.IsIncomplete():
                    return []
                middle = image.GetTimeStamp() / 1e9 + self._stamp_to_middle
                mosaic = image.GetNDArray().copy()
                return [Frame("polarization", mosaic, middle, arrived, self._exposure)]
            finally:
                image.Release()

    def _errors(
        self, what: str = "stopped", remedy: str = "Check its USB 3 cable"
    ) -> AbstractContextManager[None]:
        return sdk_errors(self._sdk.SpinnakerException, f"The FLIR camera {what}", remedy)

    def _find(self) -> None:
        system = self._sdk.System.GetInstance()
        self._cleanup.callback(system.ReleaseInstance)
        cameras = system.GetCameras()
        self._cleanup.callback(cameras.Clear)
        self._cleanup.callback(setattr, self, "_camera", None)
        serials = [
            cameras.GetByIndex(index).TLDevice.DeviceSerialNumber.GetValue()
            for index in range(cameras.GetSize())
        ]
        serial = choose_serial(self._settings.serial, serials, "FLIR camera")
        self._camera = cameras.GetBySerial(serial)

    def _configure_image(self) -> None:
        """The whole sensor, unflipped so that the mosaic keeps its order, with linear counts."""
        self._choose("PixelFormat", f"Polarized{self._settings.bits}")
        for switch in ("ReverseX", "ReverseY", "GammaEnable"):
            if self._sdk.IsWritable(getattr(self._camera, switch)):
                getattr(self._camera, switch).SetValue(False)
        for offset, side in (("OffsetX", "Width"), ("OffsetY", "Height")):
            getattr(self._camera, offset).SetValue(0)
            getattr(self._camera, side).SetValue(getattr(self._camera, side).GetMax())
        self._choose("ExposureAuto", "Off")
        self._camera.ExposureTime.SetValue(1000 * self._settings.exposure_ms)
        self._choose("GainAuto", "Off")
        self._camera.Gain.SetValue(self._settings.gain_db)

    def _configure_stream(self) -> None:
        self._choose("AcquisitionMode", "Continuous")
        self._choose("TriggerMode", "Off")
        self._choose("TriggerSelector", "FrameStart")
        self._choose("TriggerSource", "Software")
        if self._sdk.IsWritable(self._camera.TriggerOverlap):
            self._choose("TriggerOverlap", "ReadOut")
        self._choose("TriggerMode", "On")
        self._cleanup.callback(self._choose, "TriggerMode", "Off")
        sdk, stream = self._sdk, self._camera.TLStream
        stream.StreamBufferHandlingMode.SetValue(sdk.StreamBufferHandlingMode_OldestFirst)
        stream.StreamBufferCountMode.SetValue(sdk.StreamBufferCountMode_Manual)
        stream.StreamBufferCountManual.SetValue(BUFFERS)

    def _choose(self, node: str, value: str) -> None:
        getattr(self._camera, node).SetValue(getattr(self._sdk, f"{node}_{value}"))

    def _find_stamp_instant(self) -> None:
        """Models differ in whether they stamp an exposure's start or end; trial shots tell."""
        self._stamp_to_middle, delays = 0.0, []
        for _ in range(3):
            before = self.read_clock()
            self.trigger()
            delays += [frame.device_time - before for frame in self.read(1 + self._exposure)]
        if not delays:
            raise PhspdError(
                "The FLIR camera gives no whole image. Use a USB 3 port and cable, and on Linux "
                "raise usbcore.usbfs_memory_mb to 1000."
            )
        self._stamp_to_middle = self._exposure / (-2 if min(delays) > self._exposure else 2)


def _import_pyspin() -> Any:
    try:
        sdk = importlib.import_module("PySpin")
        sdk.System  # noqa: B018 (where letter case is ignored, PyPI's pyspin can answer instead)
    except (ImportError, AttributeError) as error:
        raise PhspdError(
            f"PySpin is not usable ({error}). Install Teledyne's Spinnaker SDK, then its "
            "spinnaker_python wheel for this Python. PyPI's 'pyspin' is something else."
        ) from error
    return sdk
