"""pylibfreenect2 and pykinect2024. Both give mirrored images."""

import weakref
from enum import IntFlag
from types import SimpleNamespace

import numpy as np

FrameType = IntFlag("FrameType", "Color Ir Depth")
LENS = {"fx": 365.4, "fy": 365.0, "cx": 260.9, "cy": 205.6}
RADIAL = (0.096, -0.277, 0.098)


def mirrored_images():
    """The world's left edge, marked red and near, is the image's last column."""
    depth = np.full((424, 512), 3000, np.float32)
    depth[:, -1], depth[0, 0] = 1200.4, np.nan
    bgra = np.zeros((1080, 1920, 4), np.uint8)
    bgra[:, -1] = (0, 0, 255, 255)
    return {"depth": depth, "ir": depth * 2, "color": bgra}


class Listener:
    def __init__(self, types):
        self.types, self.waiting, self.held = types, None, None

    def hasNewFrame(self):
        return self.waiting is not None and self.held is None

    def waitForNewFrame(self):
        assert self.hasNewFrame(), "this would wait for ever"
        self.held, self.waiting = self.waiting, None
        return self.held

    def release(self, frames):
        for frame in frames.values():
            frame.asarray()[:] = 0  # the memory is the library's again
        self.held = None


class Freenect2Device:
    def __init__(self):
        self.calls = []

    def setColorFrameListener(self, listener):
        assert FrameType.Color in FrameType(listener.types)
        self.color = listener

    def setIrAndDepthFrameListener(self, listener):
        assert FrameType.Depth in FrameType(listener.types)
        self.depth = listener

    def start(self):
        assert self.color and self.depth
        self.calls.append("start")

    def stop(self):
        self.calls.append("stop")

    def close(self):
        self.calls.append("close")

    def getIrCameraParams(self):
        assert self.calls == ["start"], "the lens reads zero before the device starts"
        return SimpleNamespace(**LENS, k1=RADIAL[0], k2=RADIAL[1], k3=RADIAL[2], p1=0.001, p2=0.002)

    def expose(self, ticks, keys):
        images = mirrored_images()
        frames = {
            key: SimpleNamespace(asarray=lambda k=key: images[k], timestamp=ticks, exposure=12.0)
            for key in keys
        }
        (self.color if "color" in keys else self.depth).waiting = frames


def make_freenect2(devices):
    serials = list(devices)
    context = SimpleNamespace(
        enumerateDevices=lambda: len(serials),
        getDeviceSerialNumber=lambda index: serials[index].encode(),
        openDevice=lambda index: devices[serials[index]],
    )
    return SimpleNamespace(
        Freenect2=lambda: context, FrameType=FrameType, SyncMultiFrameListener=Listener
    )


class COMError(Exception):
    pass


class ComFrame:
    ColorCameraSettings = SimpleNamespace(ExposureTime=120_000)

    def __init__(self, image, ticks):
        self.image, self.RelativeTime = image, ticks

    def CopyFrameDataToArray(self, capacity, pointer):
        assert capacity == self.image.size
        np.ctypeslib.as_array(pointer, (capacity,))[:] = np.nan_to_num(self.image).ravel()

    def CopyConvertedFrameDataToArray(self, capacity, pointer, image_format):
        assert image_format == 3
        self.CopyFrameDataToArray(capacity, pointer)


class PyKinectRuntime:
    newest = None

    def __init__(self, sources):
        assert sources == 1 | 2 | 8
        PyKinectRuntime.newest, self.closed, self._asked = self, False, 0
        self._handles = [0, 11, 12, 13]
        self._mapper = SimpleNamespace(GetDepthCameraIntrinsics=self._lens)

    def _lens(self):
        self._asked += 1
        names = "FocalLengthX FocalLengthY PrincipalPointX PrincipalPointY".split()  # noqa: SIM905
        names += [f"RadialDistortion{order}Order" for order in ("Second", "Fourth", "Sixth")]
        values = np.array([*LENS.values(), *RADIAL]) * (self._asked > 1)  # zero until depth flows
        return SimpleNamespace(**dict(zip(names, values, strict=True)))

    def expose(self, source, ticks, expired=False):
        index, acquired = ["color", "infrared", "depth"].index(source) + 1, []

        def acquire():
            if expired:
                raise COMError
            frame = ComFrame(mirrored_images()[source.replace("infrared", "ir")], ticks)
            acquired.append(weakref.ref(frame))
            return frame

        def event_data(handle):
            assert handle == self._handles[index]
            return SimpleNamespace(FrameReference=SimpleNamespace(AcquireFrame=acquire))

        reader = SimpleNamespace(GetFrameArrivedEventData=event_data)
        setattr(self, f"_{source}_frame_reader", reader)
        getattr(self, f"handle_{source}_arrived")(index)
        assert not any(frame() for frame in acquired), "no more frames come while one is held"

    def close(self):
        self.closed = True


PYKINECT2024 = {
    "pykinect2024.PyKinectRuntime": SimpleNamespace(
        PyKinectRuntime=PyKinectRuntime, COMError=COMError
    ),
    "pykinect2024.PyKinect2024": SimpleNamespace(
        FrameSourceTypes_Color=1,
        FrameSourceTypes_Infrared=2,
        FrameSourceTypes_Depth=8,
        ColorImageFormat_Bgra=3,
    ),
}
