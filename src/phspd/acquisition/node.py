"""A node: one computer's cameras, its disk, and its answers to the master."""

import hashlib
import logging
import os
import shutil
import socket
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Self

import filelock

from phspd.acquisition.config import RigConfig
from phspd.acquisition.device import Device
from phspd.acquisition.recorder import ActiveTake, TimedFrame
from phspd.acquisition.thumbnails import measure, thumbnail
from phspd.errors import PhspdError
from phspd.storage.frame_files import files_with_suffix
from phspd.sync import messages as m
from phspd.sync.server import NodeServer
from phspd.sync.wire import MAX_PAYLOAD_BYTES

DISK_TEST_BYTES = 256 << 20
DISK_TEST_S = 2.0

logger = logging.getLogger(__name__)


class Node:
    """Listens and runs its cameras from creation until `close`."""

    def __init__(self, config: RigConfig, host: str):
        self._fps, settings = config.fps, config.hosts[host]
        self._clock, self.folder = settings.simulated_clock, Path(settings.folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self._take: ActiveTake | None = None
        self._updating = threading.Lock()
        self._devices: list[Device] = []
        address = (settings.address, settings.port)
        self._server = NodeServer(host, address, config.secret(), self._clock, self._answer)
        self.port: int = self._server.server_address[1]
        self._folder_lock = filelock.FileLock(self.folder / ".lock", thread_local=False)
        try:
            self._folder_lock.acquire(blocking=False)
        except filelock.Timeout as error:
            self._server.server_close()
            raise PhspdError(
                f"Another node is using {self.folder}, perhaps to finish a take. Wait for it."
            ) from error
        # An Azure Kinect chain's master starts last, so that no subordinate misses a pulse.
        devices = config.devices_of(host)
        leads = {n: getattr(device, "chain_position", None) == 0 for n, device in devices.items()}
        for name in sorted(devices, key=lambda name: leads[name]):
            after = tuple(self._devices) if leads[name] else ()
            self._devices.append(Device(name, devices[name], self._clock, config.fps, after))
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def recording(self) -> bool:
        return any(d.recorder and not d.recorder.finished.is_set() for d in self._devices)

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
        for device in self._devices:
            device.close()
        self._folder_lock.release()

    def _answer(self, request: m.Request) -> tuple[m.Message, bytes]:
        match request:
            case m.Update():
                with self._updating:
                    self._follow(request)
                return self._status(), b""
            case m.Grab() if self._is_recording(request.take):
                for device in self._devices:
                    device.grab(request.frame)
            case m.Preview():
                return m.Done(), thumbnail(self._newest(request.camera)[1])
            case m.Measure():
                device, timed = self._newest(request.camera)
                rate = device.rate(request.camera) if timed.camera.kind == "event" else self._fps
                return measure(timed, rate), b""
            case m.TimeDisk():
                return m.DiskSpeed(self._time_disk()), b""
            case m.ListFiles():
                recording = self._is_recording(request.take)  # first, so that the sizes are final
                files = files_with_suffix(self.folder / request.take, ".mcap")
                sizes = {file.name: file.stat().st_size for file in files}
                return m.Files(sizes, recording, self._seconds_left()), b""
            case m.ReadBlock():
                with (self.folder / request.take / request.file).open("rb") as file:
                    file.seek(request.offset)
                    block = file.read(MAX_PAYLOAD_BYTES)
                same = (
                    request.have is not None and request.have == hashlib.sha256(block).hexdigest()
                )
                return m.Block(same), b"" if same else block
        return m.Done(), b""

    def _follow(self, update: m.Update) -> None:
        """A take in progress listens only to its own master."""
        plan = update.plan
        if plan is None:
            return
        if self._take and self._take.plan.take == plan.take:
            self._take.plan, self._take.fit = plan, update.clock
        elif not self.recording:
            take = ActiveTake(self.folder / plan.take, plan, update.clock, self._clock)
            if take.now() < plan.seconds:
                logger.info("Recording %s", take.folder)
                self._take = take
                for device in self._devices:
                    device.record(take)

    def _is_recording(self, take: str) -> bool:
        return self._take is not None and self._take.plan.take == take and self.recording

    def _status(self) -> m.Status:
        devices = tuple(device.status() for device in self._devices)
        free = shutil.disk_usage(self.folder).free
        take = self._take.plan.take if self._take and self.recording else None
        return m.Status(devices, free, take, self._seconds_left())

    def _seconds_left(self) -> float:
        return max(0.0, self._take.plan.seconds - self._take.now()) if self._take else 0.0

    def _newest(self, camera: str) -> tuple[Device, TimedFrame]:
        for device in self._devices:
            if camera in device.newest:
                return device, device.newest[camera]
        raise PhspdError(f"It has no frame from {camera!r}. Run `phspd doctor`.")

    def _time_disk(self) -> float:
        if self.recording:
            raise PhspdError("It is recording, so its disk was not timed. Try after the take.")
        block, written, start = os.urandom(8 << 20), 0, time.perf_counter()
        limit = min(DISK_TEST_BYTES, shutil.disk_usage(self.folder).free // 2)
        with tempfile.TemporaryFile(dir=self.folder, buffering=0) as file:
            while not written or (written < limit and time.perf_counter() < start + DISK_TEST_S):
                written += file.write(block)
                os.fsync(file.fileno())
        return written / (time.perf_counter() - start)


def choose_host(config: RigConfig, wanted: str | None) -> str:
    """`wanted`, or the one host whose address is this computer's."""
    clients = [name for name, host in config.hosts.items() if not host.on_master]
    if not clients:
        raise PhspdError("Every host is on_master, so `phspd record` runs their nodes itself.")
    if wanted is None:
        matches = [name for name in clients if _is_ours(config.hosts[name].address)]
        problem = f"{len(matches)} hosts have an address of this computer"
    else:
        matches, problem = [n for n in clients if n == wanted], f"No client is called {wanted!r}"
    if len(matches) != 1:
        raise PhspdError(f"{problem}. Give --host, as one of: {', '.join(clients)}.")
    return matches[0]


def prepare_process() -> None:
    """Settings for a process that does nothing but run a node."""
    sys.setswitchinterval(0.001)  # a trigger should not wait 5 ms for the interpreter
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")


def _is_ours(address: str) -> bool:
    try:
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as probe:
            probe.bind((address, 0))
    except (OSError, UnicodeError):
        return False
    return True
