"""A whole rig on this computer: one process for each host, replaying a clip over loopback."""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w
from filelock import FileLock
from platformdirs import user_cache_path

from phspd.acquisition.config import RigConfig, read_config
from phspd.acquisition.drivers.azure import SUBORDINATE_STEP_US
from phspd.acquisition.drivers.simulated import MAX_CLIP_FRAMES, SimulatedSettings, clip_row
from phspd.errors import PhspdError
from phspd.files import write_text
from phspd.storage.labels import TRUTH_FILE, read_labels, write_labels
from phspd.storage.opening import open_take
from phspd.storage.recording_log import read_log
from phspd.storage.rig_file import RIG_FILE, write_rig

CLIP_FRAMES = 8
DRIFT_PPM = 400
DELAY_MS = 20.0


def find_clip(name: str) -> Path:
    """`v1`, `v2`, or the path of a take."""
    if name.lower() in ("v1", "v2"):
        return rendered_clip(name.lower())
    if not Path(name).exists():
        raise PhspdError(f"There is no rig or take '{name}' to simulate. Give v1, v2 or a take.")
    return Path(name)


def rendered_clip(rig: str) -> Path:
    """The studio's clip of rig v1 or v2, rendered on first use into the user's cache."""
    clip = user_cache_path("phspd", version=version("phspd"), ensure_exists=True) / f"clip-{rig}"
    with FileLock(clip.with_suffix(".lock")):
        if not clip.exists():
            print(f"Rendering a short clip, once, into {clip}", file=sys.stderr)
            with tempfile.TemporaryDirectory(dir=clip.parent) as scratch:
                _render(rig, Path(scratch) / "clip")
                (Path(scratch) / "clip").rename(clip)
    return clip


def _render(rig: str, out: Path) -> None:
    """In another process, so that the master stays small and never loads torch."""
    command = [sys.executable, "-P", "-m", "phspd", "simulate", "--rig", rig, "--out", str(out)]
    command += ["--frames", str(CLIP_FRAMES), "--action", "waving", "--in-step"]
    command += ["--sensors", "depth,color,polarization,event,infrared"]
    if subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode:
        raise PhspdError("The clip could not be rendered. See the message above.")


def simulated_config(clip: Path, fps: float | None = None, seed: int = 0) -> dict[str, Any]:
    """The paper's arrangement for the clip's devices, as the content of a TOML file.

    The polarization and event cameras are the master's, the Azure Kinects are wired together on one
    host, and every other device has its own. Each clock starts anywhere and drifts its own way.
    """
    take, rng = open_take(clip), np.random.default_rng(seed)
    hosts: dict[str, dict[str, Any]] = {"master": {"on_master": True}}
    clocks: dict[str, dict[str, float]] = {}
    devices, now = {}, time.perf_counter()
    present = [c for c in take.rig.cameras if len(take.frames_of(c)) or take.events_file(c)]
    for device in dict.fromkeys(camera.device for camera in present):
        kinds = {camera.kind for camera in present if camera.device == device}
        wired = device.startswith("azure")
        host = "azures" if wired else "master" if kinds & {"polarization", "event"} else device
        if host not in hosts:
            drift = DRIFT_PPM * (-1) ** len(hosts)
            clock = {"offset_s": rng.uniform(-1e4, 1e4), "drift_ppm": drift}
            hosts[host] = {"on_master": True, "simulated_clock": clock}
        pulse = host if wired else device
        if pulse in clocks:
            later = clocks[pulse]["offset_s"] - SUBORDINATE_STEP_US / 1e6
            clocks[pulse] = clocks[pulse] | {"offset_s": later}
        else:
            drift = rng.uniform(-DRIFT_PPM, DRIFT_PPM)
            clocks[pulse] = {"offset_s": rng.uniform(1, 1e3) - now, "drift_ppm": drift}
        devices[device] = {
            "host": host,
            "driver": "simulated",
            "take": str(clip.absolute()),
            "clock": clocks[pulse],
            "delay_ms": DELAY_MS,
            "latency_ms": DELAY_MS,
        }
    used = {name: hosts[name] for name in hosts if any(d["host"] == name for d in devices.values())}
    return {"fps": fps or take.rig.fps, "hosts": used, "devices": devices}


@contextmanager
def simulated_rig(clip: Path, beside: Path, fps: float | None = None) -> Iterator[RigConfig]:
    """A configuration whose nodes record into a hidden folder, removed if all goes well."""
    content = simulated_config(clip, fps)
    beside.parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=".phspd-nodes-", dir=beside.parent))
    try:
        write_text(folder / "rig.toml", tomli_w.dumps(content))
        yield read_config(folder / "rig.toml")
    except BaseException:
        if any(folder.rglob("*.mcap")):
            print(f"The simulated nodes' files and rig.toml are in {folder}", file=sys.stderr)
        else:
            shutil.rmtree(folder, ignore_errors=True)
        raise
    shutil.rmtree(folder, ignore_errors=True)


def add_calibration_and_truth(folder: Path, config: RigConfig) -> None:
    """Give a take of a replayed clip the clip's rig.json and, if it has one, its truth."""
    settings = next(iter(config.devices.values()))
    assert isinstance(settings, SimulatedSettings)
    clip, plan = open_take(settings.take), read_log(folder).plan
    if clip.rig.calibrated:
        write_rig(folder / RIG_FILE, replace(clip.rig, fps=plan.fps))
    if (clip.path / TRUTH_FILE).is_file():
        truth, frames = read_labels(clip.path / TRUTH_FILE), np.arange(plan.frames)
        length = min(len(truth), MAX_CLIP_FRAMES)
        rows = [clip_row(plan.start + frame / plan.fps, clip.rig.fps, length) for frame in frames]
        looped = replace(truth.select(np.array(rows)), frame=frames, time=frames / plan.fps)
        write_labels(folder / TRUTH_FILE, looped)
