"""One take as the master sees it: its folder, its log and its status."""

import math
import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from phspd.errors import PhspdError
from phspd.storage.frame_files import RECORDING_LOG, visible_names
from phspd.storage.recording_log import Problem, RecordingLog, write_log
from phspd.storage.take_metadata import METADATA_FILE, read_metadata, write_metadata
from phspd.sync.messages import Plan

if TYPE_CHECKING:
    from phspd.acquisition.master import Master

MAX_SECONDS = 7200
MAX_ABOUT_BYTES = 32 << 10
POLL_S = 0.05


class RunningTake:
    """A take that the nodes will record to its end unless told otherwise."""

    def __init__(self, master: "Master", folder: Path, plan: Plan):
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
