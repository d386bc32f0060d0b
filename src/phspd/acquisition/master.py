"""The master: it owns the clock, plans each take, watches it and collects it."""

import math
import secrets
import time
from collections.abc import Mapping
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from phspd.acquisition.collection import collect
from phspd.acquisition.config import RigConfig
from phspd.acquisition.device import STARTING
from phspd.acquisition.local_node import LocalNode
from phspd.acquisition.running_take import POLL_S, RunningTake, require_new_take
from phspd.errors import PhspdError
from phspd.sync.link import NodeLink
from phspd.sync.messages import DeviceStatus, Measure, Measures, Plan, SyncMode
from phspd.sync.ticks import aligned_start

READY_TIMEOUT_S = 20.0
RECOVERY_S = 2.0
LEAD_S = 0.7
"""From planning a take to its first tick: time for every node to hear of it."""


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
    ) -> RunningTake:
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


def _is_getting_ready(link: NodeLink) -> bool:
    if link.problem or link.status is None:
        return not link.failed
    starting = any(device.problem == STARTING for device in link.status.devices)
    return starting or not link.settled or link.status.recording is not None
