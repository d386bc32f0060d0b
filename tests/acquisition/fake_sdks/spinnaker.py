"""PySpin, with the rules in Spinnaker's examples, and a camera as another program left it."""

import weakref
from types import SimpleNamespace

import numpy as np

ENUMS = {
    "PixelFormat": "Mono8 Polarized8 Polarized16",
    "AcquisitionMode": "SingleFrame Continuous",
    "ExposureAuto": "Continuous Off",
    "GainAuto": "Continuous Off",
    "TriggerMode": "On Off",
    "TriggerSelector": "AcquisitionStart FrameStart",
    "TriggerSource": "Line0 Software",
    "TriggerOverlap": "Off ReadOut",
    "StreamBufferHandlingMode": "NewestOnly OldestFirst",
    "StreamBufferCountMode": "Auto Manual",
}
NEEDS = {
    "ExposureTime": "ExposureAuto_Off",
    "Gain": "GainAuto_Off",
    "TriggerSelector": "TriggerMode_Off",
    "TriggerSource": "TriggerMode_Off",
    "StreamBufferCountManual": "StreamBufferCountMode_Manual",
}
SENSOR = {"Width": (16, "OffsetX"), "Height": (12, "OffsetY")}


class SpinnakerException(Exception):
    def __init__(self, message, errorcode=-1001):
        super().__init__(f"Spinnaker: {message} [{errorcode}]")
        self.errorcode = errorcode


class Hardware:
    def __init__(self, serial, stamps_end=False):
        self.serial, self.stamps_end = serial, stamps_end
        self.values = {node: f"{node}_{names.split()[0]}" for node, names in ENUMS.items()}
        self.values |= {"Width": 8, "Height": 6, "OffsetX": 1, "OffsetY": 1, "ReverseX": True}
        self.values |= {"ReverseY": True, "GammaEnable": True, "ExposureTime": 99.0, "Gain": 9.0}
        self.values |= {"StreamBufferCountManual": 1, "DeviceSerialNumber": serial}
        self.values |= {"TimestampLatchValue": 0}
        self.now_ns, self.images, self.unreleased = 10**9, [], 0
        self.initialised = self.streaming = self.incomplete = self.unplugged = False

    def shoot(self):
        assert self.streaming and self.values["TriggerMode"] == "TriggerMode_On"
        assert self.values["TriggerSource"] == "TriggerSource_Software"
        exposure_ns = round(1000 * self.values["ExposureTime"])
        self.middle_ns = self.now_ns + 100_000 + exposure_ns // 2
        self.images.append(Image(self, self.now_ns + 100_000 + exposure_ns * self.stamps_end))
        self.now_ns += 50_000_000


class Image:
    def __init__(self, hardware, stamp):
        self._hardware, self._stamp, values = hardware, stamp, hardware.values
        dtype = np.uint16 if values["PixelFormat"].endswith("16") else np.uint8
        self._pixels = np.full((values["Height"], values["Width"]), 77, dtype)

    def IsIncomplete(self):
        return self._hardware.incomplete

    def GetTimeStamp(self):
        return self._stamp

    def GetNDArray(self):
        return self._pixels

    def Release(self):
        self._pixels[:] = 0
        self._hardware.unreleased -= 1


class Node:
    def __init__(self, hardware, name):
        self._hardware, self._name, self._values = hardware, name, hardware.values

    def GetValue(self):
        return self._values[self._name]

    def GetMax(self):
        size, offset = SENSOR[self._name]
        return size - self._values[offset]

    def SetValue(self, value):
        assert self._name in self._values
        needs = NEEDS.get(self._name)
        locked = self._hardware.streaming and self._name != "TriggerMode"
        if locked or self._hardware.unplugged or (needs and needs not in self._values.values()):
            raise SpinnakerException(f"{self._name} is not writable", -2006)
        if self._name == "ExposureTime" and value < 6:
            raise SpinnakerException("value is out of range", -2002)
        self._values[self._name] = value

    def Execute(self):
        if self._hardware.unplugged:
            raise SpinnakerException("the device was removed", -1010)
        if self._name == "TimestampLatch":
            self._values["TimestampLatchValue"] = self._hardware.now_ns
        else:
            assert self._name == "TriggerSoftware"
            self._hardware.shoot()


class CameraPtr:
    def __init__(self, hardware):
        self._hardware = hardware
        self.TLDevice = SimpleNamespace(DeviceSerialNumber=Node(hardware, "DeviceSerialNumber"))

    def __getattr__(self, name):
        assert self._hardware.initialised, "nodes need Init"
        return self if name == "TLStream" else Node(self._hardware, name)

    def Init(self):
        self._hardware.initialised = True

    def DeInit(self):
        self._hardware.initialised = False

    def BeginAcquisition(self):
        self._hardware.streaming = True

    def EndAcquisition(self):
        self._hardware.streaming = False

    def GetNextImage(self, timeout_ms):
        assert self._hardware.streaming and isinstance(timeout_ms, int)
        if not self._hardware.images:
            raise SpinnakerException("timed out", -1011)
        self._hardware.unreleased += 1
        return self._hardware.images.pop(0)


def make_sdk(cameras):
    pointers, state = weakref.WeakSet(), SimpleNamespace(cleared=False, released=False)

    def point(hardware):
        pointers.add(pointer := CameraPtr(hardware))
        return pointer

    def release():
        state.released = state.cleared and not pointers and not any(c.initialised for c in cameras)

    listing = SimpleNamespace(
        GetSize=lambda: len(cameras),
        GetByIndex=lambda index: point(cameras[index]),
        GetBySerial=lambda serial: point(next(c for c in cameras if c.serial == serial)),
        Clear=lambda: setattr(state, "cleared", True),
    )
    system = SimpleNamespace(GetCameras=lambda: listing, ReleaseInstance=release)
    names = [f"{node}_{name}" for node, each in ENUMS.items() for name in each.split()]
    return SimpleNamespace(
        System=SimpleNamespace(GetInstance=lambda: system),
        SpinnakerException=SpinnakerException,
        IsWritable=lambda node: True,
        state=state,
        **{name: name for name in names},
    )
