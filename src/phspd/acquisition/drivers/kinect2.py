"""Kinect v2: Microsoft's SDK through pykinect2024 on Windows, libfreenect2 elsewhere.

Both give mirrored images, which are flipped here and nowhere else.
"""

import ctypes
import sys
import time
from collections import deque
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from phspd.acquisition.drivers.base import DeviceSettings, Driver, Frame, choose_serial, sdk_errors
from phspd.errors import PhspdError, import_extra
from phspd.geometry.camera import Camera, CameraKind
from phspd.sync.clock import Clock

DEPTH_SHAPE = (424, 512)
COLOR_SHAPE = (1080, 1920)
START_TIMEOUT_S = 8.0
_POLL_S = 0.001


class Kinect2Settings(DeviceSettings, frozen=True, kw_only=True, tag="kinect2"):
    def driver(self, name: str, clock: Clock) -> Driver:
        if sys.platform == "win32":
            return WindowsKinect2(name, clock)
        return Freenect2Kinect(name, clock, self.serial)


class _Kinect2(Driver):
    period_s = 1 / 30

    def _cameras(self, lens: list[float], distortion: list[float]) -> list[Camera]:
        """From the mirrored depth image's fx, fy, cx, cy and k1, k2, p1, p2, k3."""
        (height, width), (fx, fy, cx, cy) = DEPTH_SHAPE, lens
        K = np.array([[fx, 0, width - 1 - cx], [0, fy, cy], [0, 0, 1]])
        unmirrored = np.multiply(distortion, [1, 1, 1, -1, 1])
        depth = Camera(f"{self.name}_depth", "depth", self.name, width, height, K, unmirrored)
        return [
            depth,
            replace(depth, name=f"{self.name}_infrared", kind="infrared"),
            self._unknown_lens(f"{self.name}_color", "color", *COLOR_SHAPE[::-1]),
        ]


def _unmirror(kind: CameraKind, image: np.ndarray) -> np.ndarray:
    """A copy, as counts or RGB."""
    import cv2

    if kind == "color":
        return cv2.flip(cv2.cvtColor(image, cv2.COLOR_BGRA2RGB), 1)
    if image.dtype.kind == "f":
        image = np.nan_to_num(image, posinf=0).clip(0, 65535).round()
    return image[:, ::-1].astype(np.uint16, order="C")


class Freenect2Kinect(_Kinect2):
    TICK_S = 0.125e-3

    def __init__(self, name: str, clock: Clock, serial: str):
        super().__init__(name, clock)
        self._serial = serial

    def open(self) -> list[Camera]:
        sdk = import_extra("pylibfreenect2", "kinect2")
        self._context = context = sdk.Freenect2()  # owns the device, so it must outlive it
        count = context.enumerateDevices()
        serials = [context.getDeviceSerialNumber(index).decode() for index in range(count)]
        device = context.openDevice(
            serials.index(choose_serial(self._serial, serials, "Kinect v2"))
        )
        self._cleanup.callback(device.close)
        # With one listener for both, depth would fall to 15 fps whenever colour does, in dim light.
        color = sdk.SyncMultiFrameListener(sdk.FrameType.Color)
        depth = sdk.SyncMultiFrameListener(sdk.FrameType.Ir | sdk.FrameType.Depth)
        self._listeners: list[tuple[Any, dict[CameraKind, str]]] = [
            (depth, {"depth": "depth", "infrared": "ir"}),
            (color, {"color": "color"}),
        ]
        device.setColorFrameListener(color)
        device.setIrAndDepthFrameListener(depth)
        device.start()
        self._cleanup.callback(device.stop)
        ir = device.getIrCameraParams()
        if not ir.fx:
            raise PhspdError("The Kinect v2 did not start. Check its power and its USB 3 port.")
        return self._cameras([ir.fx, ir.fy, ir.cx, ir.cy], [ir.k1, ir.k2, ir.p1, ir.p2, ir.k3])

    def read(self, timeout_s: float) -> list[Frame]:
        deadline = self.clock() + timeout_s
        while not (ready := [each for each in self._listeners if each[0].hasNewFrame()]):
            if self.clock() >= deadline:
                return []
            time.sleep(_POLL_S)
        arrived, frames = self.clock(), []
        for listener, keys in ready:
            held = listener.waitForNewFrame()
            try:
                for kind, key in keys.items():
                    frame = held[key]
                    image = _unmirror(kind, frame.asarray())
                    exposure = frame.exposure / 1000 if kind == "color" else None
                    device_time = frame.timestamp * self.TICK_S
                    frames.append(Frame(kind, image, device_time, arrived, exposure))
            finally:
                listener.release(held)
        return frames


class WindowsKinect2(_Kinect2):
    """The runtime's own handlers drop each frame's time, so they are replaced."""

    TICK_S = 1e-7
    BUFFERED_FRAMES = 45

    def open(self) -> list[Camera]:
        module = import_extra("pykinect2024.PyKinectRuntime", "kinect2")
        self._api = api = import_extra("pykinect2024.PyKinect2024", "kinect2")
        self._com_error = module.COMError
        self._arrived: deque[Frame] = deque(maxlen=self.BUFFERED_FRAMES)
        receive = self._receive

        class Runtime(module.PyKinectRuntime):  # type: ignore[name-defined]
            def handle_color_arrived(self, index: int) -> None:
                receive("color", self._color_frame_reader, self._handles[index])

            def handle_depth_arrived(self, index: int) -> None:
                receive("depth", self._depth_frame_reader, self._handles[index])

            def handle_infrared_arrived(self, index: int) -> None:
                receive("infrared", self._infrared_frame_reader, self._handles[index])

        sources = (
            api.FrameSourceTypes_Color | api.FrameSourceTypes_Depth | api.FrameSourceTypes_Infrared
        )
        with sdk_errors(OSError, "Kinect for Windows did not load", "Install its SDK 2.0"):
            runtime = Runtime(sources)
        self._cleanup.callback(runtime.close)
        deadline = self.clock() + START_TIMEOUT_S
        while not (lens := runtime._mapper.GetDepthCameraIntrinsics()).FocalLengthX:
            if self.clock() > deadline:
                choose_serial("", [], "Kinect v2")
            time.sleep(0.05)  # the lens reads zero until depth flows
        k1, k2, k3 = (
            getattr(lens, f"RadialDistortion{order}Order")
            for order in ("Second", "Fourth", "Sixth")
        )
        pinhole = [lens.FocalLengthX, lens.FocalLengthY, lens.PrincipalPointX, lens.PrincipalPointY]
        return self._cameras(pinhole, [k1, k2, 0, 0, k3])

    def read(self, timeout_s: float) -> list[Frame]:
        deadline = self.clock() + timeout_s
        while not self._arrived and self.clock() < deadline:
            time.sleep(_POLL_S)
        return [self._arrived.popleft() for _ in range(len(self._arrived))]

    def _receive(self, kind: CameraKind, reader: Any, handle: int) -> None:
        """Runs on the runtime's thread. The SDK sends no more until `frame` has been let go."""
        arrived, exposure = self.clock(), None
        with suppress(self._com_error):  # a newer frame has replaced it
            frame = reader.GetFrameArrivedEventData(handle).FrameReference.AcquireFrame()
            if kind == "color":
                image = np.empty((*COLOR_SHAPE, 4), np.uint8)
                pointer: Any = image.ctypes.data_as(ctypes.POINTER(ctypes.c_ubyte))
                bgra = self._api.ColorImageFormat_Bgra
                frame.CopyConvertedFrameDataToArray(image.size, pointer, bgra)
                exposure = frame.ColorCameraSettings.ExposureTime * self.TICK_S
            else:
                image = np.empty(DEPTH_SHAPE, np.uint16)
                pointer = image.ctypes.data_as(ctypes.POINTER(ctypes.c_ushort))
                frame.CopyFrameDataToArray(image.size, pointer)
            device_time = frame.RelativeTime * self.TICK_S
            self._arrived.append(
                Frame(kind, _unmirror(kind, image), device_time, arrived, exposure)
            )
