"""Clock error and skew between views, over real TCP, against simulated clocks whose truth is known.

python -m perf.sync [clocks] [skew]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from perf.loopback import LoopbackRig, wait_for
from phspd.acquisition.master import Master
from phspd.storage.opening import open_take

CLOCK_SECONDS = 30
RIGS = 6
TAKE_SECONDS = 3
LATENCY_MS = 20


def clocks(folder):
    """Error is sampled from the moment that the master would let a take begin on both."""
    skewed = {"simulated_clock": {"offset_s": 4321.0, "drift_ppm": 400}}
    content = {
        "hosts": {"quiet": skewed, "delayed": skewed},
        "devices": {name: {"host": name, "driver": "simulated"} for name in ("quiet", "delayed")},
    }
    with (
        LoopbackRig(folder, content, {"delayed": (0.005, 0.002)}) as rig,
        Master(rig.direct("quiet")) as master,
    ):
        wait_for(lambda: not master.problems())
        errors, end = {name: [] for name in master.links}, time.monotonic() + CLOCK_SECONDS
        while time.monotonic() < end:
            for name, link in master.links.items():
                now, truth = time.perf_counter(), rig.config.hosts[name].simulated_clock
                errors[name].append(abs(link.clock.to_target(truth.at(now)) - now))
            time.sleep(0.02)
    for name, each in errors.items():
        median, p99 = 1e6 * np.quantile(each, [0.5, 0.99])
        print(f"{name} link: clock error median {median:.0f} µs, 99th percentile {p99:.0f} µs")


def v1_layout(rng):
    """A triggered camera, and three free-running 30 fps cameras on hosts of their own."""
    hosts = {"master": {"on_master": True}}
    devices = {"polar": {"host": "master", "driver": "simulated", "kinds": ["polarization"]}}
    for name in ("a", "b", "c"):
        host, own = (
            {"offset_s": rng.uniform(0, 1e3), "drift_ppm": rng.uniform(-400, 400)} for _ in range(2)
        )
        hosts[name] = {"on_master": True, "simulated_clock": host}
        timing = {"clock": own, "delay_ms": LATENCY_MS, "latency_ms": LATENCY_MS}
        devices[name] = {"host": name, "driver": "simulated", "kinds": ["depth"], **timing}
    return {"hosts": hosts, "devices": devices}


def true_times(take, config):
    """(cameras, frames) true times, errors of the stored times, and their uncertainties."""
    tables = np.full((3, len(take.rig.cameras), len(take.frames)), np.nan)
    for row, camera in enumerate(take.rig.cameras):
        entries = take.entries(camera)
        true = config.devices[camera.device].clock.true_time(entries["device_time"])
        true -= take.plan.start
        tables[:, row, entries["frame"]] = true, entries["time"] - true, entries["uncertainty"]
    return tables


def skew(folder):
    results = {"nearest": [], "paper": []}
    for seed in range(RIGS):
        content = v1_layout(np.random.default_rng(seed))
        with LoopbackRig(folder / str(seed), content) as rig, Master(rig.config) as master:
            for mode, found in results.items():
                master.record(rig.folder / mode, TAKE_SECONDS, mode=mode)
                found.append(true_times(open_take(rig.folder / mode), rig.config))
    means = {}
    for mode, found in results.items():
        true, error, uncertainty = np.concatenate(found, axis=2)
        spread = 1000 * np.ptp(true, axis=0)
        means[mode] = np.nanmean(spread)
        print(
            f"{mode}: first to last view, mean {means[mode]:.1f} ms, worst {np.nanmax(spread):.1f} "
            f"ms; {np.isnan(true).sum()} of {true.size} frames lost; stored times within "
            f"{1000 * np.nanquantile(abs(error), 0.99):.2f} ms (99th percentile), "
            f"{np.mean(abs(error) <= uncertainty):.1%} within their stated uncertainty"
        )
    print(f"skew is {means['nearest'] / means['paper']:.2f} of the paper's mode")


if __name__ == "__main__":
    for measure in (clocks, skew):
        if measure.__name__ in sys.argv or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as scratch:
                measure(Path(scratch))
