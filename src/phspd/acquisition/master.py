"""The master: it owns the clock, plans each take, watches it and collects it."""

import math
import secrets
import shutil
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any, Self

import msgspec
from msgspec.structs import replace

from phspd.acquisition.collection import collect
from phspd.acquisition.config import RigConfig
from phspd.acquisition.device import STARTING
from phspd.acquisition.local_node import LocalNode
from phspd.errors import PhspdError
from phspd.storage.frame_files import RECORDING_LOG, visible_names
from phspd.storage.recording_log import Problem, RecordingLog, write_log
from phspd.storage.take_metadata import METADATA_FILE, read_metadata, write_metadata
from phspd.sync.link import NodeLink
from phspd.sync.messages import DeviceStatus, Measure, Measures, Plan, SyncMode
from phspd.sync.ticks import aligned_start

READY_TIMEOUT_S = 20.0
RECOVERY_S = 2.0
LEAD_S = 0.7
"""From planning a take to its first tick: time for every node to hear of it."""
MAX_SECONDS = 7200
MAX_ABOUT_BYTES = 32 << 10
POLL_S = 0.05


class Master:
    """Use in a `with` block. It connects to the clients and runs the `on_master` hosts' nodes."""

    def __init__(self, config: RigConfig):
        self.config = config
        secret = config.secret()
        with ExitStack() as cleanup:
            self.local_nodes: dict[str, LocalNode] = {}
            cleanup.callback(self._stop_local_nodes)
            for name, host in config.hosts.items():
                if host.on_master:
                    self.local_nodes[name] = LocalNode(config, name)
            self.links: dict[str, NodeLink] = {}
            for name, host in config.hosts.items():
                local = self.local_nodes.get(name)
                address = (
                    ("127.0.0.1", local.wait_for_port()) if local else (host.address, host.port)
                )
                self.links[name] = NodeLink(name, address, secret)
                cleanup.callback(self.links[name].close)
            self._cleanup = cleanup.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def device_status(self, device: str) -> DeviceStatus | None:
        """The last that was heard of it."""
        status = self.links[self.config.devices[device].host].status
        return next((d for d in status.devices if d.name == device), None) if status else None

    def device_problem(self, device: str) -> str | None:
        link, status = self.links[self.config.devices[device].host], self.device_status(device)
        if link.problem:
            return link.problem
        if link.plan and link.status and link.status.recording not in (None, link.plan.take):
            return f"Host '{link.host}' is recording another take. It joins when that one ends."
        if status is None:
            return f"Host '{link.host}' does not have it. Give that host the same configuration."
        return status.problem

    def problems(self) -> list[str]:
        """What stands in the way of a take, each with its remedy."""
        found = []
        for host, link in self.links.items():
            if link.problem or link.status is None:
                found.append(str(link.problem))
                continue
            if link.status.recording:
                left = link.status.seconds_left
                found.append(f"Host '{host}' is recording a take. Wait {math.ceil(left)} s.")
            elif not link.settled:
                found.append(f"Host '{host}' is slow to give its time. Check the network.")
            for device in self.config.devices_of(host):
                if problem := self.device_problem(device):
                    found.append(f"{device}: {problem}")
        return found

    def wait_until_ready(self, timeout_s: float = READY_TIMEOUT_S) -> list[str]:
        """Return the problems that remain when the time is up, or when waiting will not help."""
        deadline = time.monotonic() + timeout_s
        hopeful_until = time.monotonic() + RECOVERY_S
        while (problems := self.problems()) and time.monotonic() < min(deadline, hopeful_until):
            if any(map(_is_getting_ready, self.links.values())):
                hopeful_until = time.monotonic() + RECOVERY_S
            time.sleep(POLL_S)
        return problems

    def measure(self, host: str) -> dict[str, Measures]:
        link = self.links[host]
        devices = link.status.devices if link.status else ()
        cameras = [c for device in devices for c in device.cameras if c.kind != "infrared"]
        with link.connect() as connection:
            return {c.name: connection.ask(Measure(c.name), Measures, 10) for c in cameras}

    def require_ready(self, seconds: float, timeout_s: float = READY_TIMEOUT_S) -> None:
        """Refuse a take that would lack a camera or fill a disk."""
        problems = self.wait_until_ready(timeout_s)
        for host, link in self.links.items():
            if link.status and not problems:
                needed = seconds * sum(each.bytes_per_s for each in self.measure(host).values())
                if link.status.free_bytes < needed:
                    problems.append(
                        f"Host '{host}' has {link.status.free_bytes / 1e9:.1f} GB free, and the "
                        f"take needs {needed / 1e9:.1f} GB. Remove takes that were collected."
                    )
        if problems:
            advice = "Mend this, or record without them with --allow-missing."
            raise PhspdError("\n  ".join(["The rig is not ready.", *problems]) + f"\n{advice}")

    def start_take(
        self,
        folder: Path,
        seconds: float,
        about: Mapping[str, Any] | None = None,
        mode: SyncMode = "nearest",
        infrared: bool = False,
    ) -> "RunningTake":
        """Schedule a take with the cameras that work now; the others join when they can."""
        require_new_take(folder, seconds, about or {})
        now, fps = datetime.now(UTC), self.config.fps
        about = {**(about or {}), "recorded": now.isoformat(timespec="seconds")}
        name = f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(4)}"
        start = aligned_start(time.perf_counter() + LEAD_S + 1 / fps, fps, self._rhythms())
        plan = Plan(name, start, fps, max(1, round(seconds * fps)), mode, infrared, about)
        return RunningTake(self, folder, plan)

    def record(self, folder: Path, seconds: float, **options: Any) -> None:
        """Check the rig, record one take with `start_take`'s options, and collect it."""
        self.require_ready(seconds)
        self.start_take(folder, seconds, **options).wait()
        self.collect(folder)

    def collect(self, folder: Path, show_progress: bool = True) -> None:
        if failures := collect(folder, self.links, show_progress):
            advice = "Mend this, then go on with `phspd collect`."
            raise PhspdError("\n  ".join([f"{folder} is incomplete.", *failures]) + f"\n{advice}")

    def _rhythms(self) -> list[tuple[float, float]]:
        rhythms = []
        for device, settings in self.config.devices.items():
            status, clock = self.device_status(device), self.links[settings.host].clock
            if status and status.period and clock and not self.device_problem(device):
                depths = [camera for camera in status.cameras if camera.kind == "depth"]
                rhythms += [(clock.to_target(depth.time), status.period) for depth in depths]
        return rhythms

    def _stop_local_nodes(self) -> None:
        for node in self.local_nodes.values():
            node.release()
        for node in self.local_nodes.values():
            node.wait()


class RunningTake:
    """A take that the nodes will record to its end unless told otherwise."""

    def __init__(self, master: Master, folder: Path, plan: Plan):
        self.master, self.folder, self.status = master, folder, "complete"
        hosts = {host: list(master.config.devices_of(host)) for host in master.links}
        self.log = RecordingLog(plan=plan, hosts=hosts, uncollected=list(hosts))
        for host in master.local_nodes:
            self.log.local_folders[host] = str(Path(master.config.hosts[host].folder) / plan.take)
        self._problems: dict[str, str | None] = {}
        self._watch()
        write_log(folder, self.log)
        write_metadata(folder / METADATA_FILE, plan.about)
        for link in master.links.values():
            link.follow(plan)

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self.log.plan.start

    def poll(self) -> bool:
        """Note any new problem, and return whether the take is still running."""
        if self._watch():
            with suppress(OSError):  # the master's disk is not needed until the take is collected
                write_log(self.folder, self.log)
        if self.elapsed < self.log.plan.seconds:
            return True
        mark(self.folder, self.status)
        return False

    def wait(self) -> None:
        while self.poll():
            time.sleep(POLL_S)

    def stop(self, aborted: bool = False) -> None:
        """End the take now. An aborted take is kept, and marked."""
        plan = self.log.plan
        frames = min(plan.frames, max(0, math.floor(self.elapsed * plan.fps)))
        self.log.plan = replace(plan, frames=frames)
        self.status = "aborted" if aborted or not frames else "complete"
        for link in self.master.links.values():
            link.plan = self.log.plan
        write_log(self.folder, self.log)
        mark(self.folder, self.status)

    def _watch(self) -> bool:
        changed = False
        for device in self.master.config.devices:
            problem, status = self.master.device_problem(device), self.master.device_status(device)
            if status and status.rig and device not in self.log.rigs:
                self.log.rigs[device], changed = status.rig, True
            if problem and not self._problems.get(device):
                frame = max(0, round(self.elapsed * self.log.plan.fps))
                self.log.problems.append(Problem(device, frame, problem))
                changed = True
            self._problems[device] = problem
        return changed


def _is_getting_ready(link: NodeLink) -> bool:
    if link.problem or link.status is None:
        return not link.failed
    starting = any(device.problem == STARTING for device in link.status.devices)
    return starting or not link.settled or link.status.recording is not None


def require_new_take(
    folder: Path, seconds: float, about: Mapping[str, Any], redo: bool = False
) -> None:
    if not 0 < seconds <= MAX_SECONDS:
        raise PhspdError(f"A take lasts more than 0 and at most {MAX_SECONDS} s, not {seconds:g}.")
    if len(msgspec.json.encode(about)) > MAX_ABOUT_BYTES:
        raise PhspdError(f"The notes are over {MAX_ABOUT_BYTES >> 10} kB. Shorten them.")
    if (folder / RECORDING_LOG).is_file():
        if not redo:
            raise PhspdError(
                f"{folder} is already a take. Choose another --out; or --redo it, which keeps the "
                "old one; or finish copying it with `phspd collect`."
            )
    elif folder.is_file() or visible_names(folder):
        raise PhspdError(f"{folder} exists and is not empty. Choose another --out.")


def mark(folder: Path, status: str) -> None:
    path = folder / METADATA_FILE
    write_metadata(path, read_metadata(path) | {"status": status})


def set_aside(folder: Path) -> Path:
    """Make way for a redo: the old take is renamed and marked, never deleted."""
    folder = folder.resolve()
    names = (folder.with_name(f"{folder.name}_replaced{number}") for number in count(1))
    kept = next(name for name in names if not name.exists())
    shutil.move(folder, kept)
    if read_metadata(kept / METADATA_FILE).get("status") != "aborted":
        mark(kept, "replaced")
    return kept
