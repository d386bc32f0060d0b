"""recording.json: the master's account of a take, written before the first frame."""

from pathlib import Path
from typing import Any

import msgspec

from phspd.files import read_typed_json, write_json
from phspd.storage.frame_files import RECORDING_LOG
from phspd.sync.messages import FileName, Plan

LOG_VERSION = 1


class Problem(msgspec.Struct, frozen=True):
    device: str
    frame: int
    """When it was noticed, which can be some seconds after it began."""
    reason: str


class CollectedFile(msgspec.Struct, frozen=True):
    size: int
    sha256: str


class RecordingLog(msgspec.Struct, kw_only=True):
    version: int = LOG_VERSION
    plan: Plan
    hosts: dict[str, list[str]]
    """Each host's devices."""
    uncollected: list[str]
    """Hosts whose files are still only on their own disks."""
    local_folders: dict[str, str] = {}
    """Where the nodes on the master's computer wrote, and can be read until they are collected."""
    files: dict[FileName, CollectedFile] = {}
    problems: list[Problem] = []
    rigs: dict[str, dict[str, Any]] = {}
    """Each device's account of its cameras, so that one that recorded nothing is still listed."""


def read_log(folder: Path) -> RecordingLog:
    remedy = "Restore it, or move it away: the MCAP files open alone."
    return read_typed_json(folder / RECORDING_LOG, RecordingLog, LOG_VERSION, remedy)


def write_log(folder: Path, log: RecordingLog) -> None:
    write_json(folder / RECORDING_LOG, msgspec.to_builtins(log))
