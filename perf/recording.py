"""The v2 rig at full resolution on this computer, and what each kind of fault costs. Linux only.

python -m perf.recording rate [--seconds 90] [--fps 15 ...] [--collect] [--folder DIR]
python -m perf.recording faults
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil

from perf.loopback import LoopbackRig, wait_for
from phspd.acquisition.master import Master
from phspd.acquisition.simulated_rig import rendered_clip, simulated_rig
from phspd.storage.opening import open_take
from phspd.storage.recording_log import read_log

OUTAGE_S = 10


def rate(folder, seconds, fps, collect):
    with (
        simulated_rig(rendered_clip("v2"), folder / "take", fps) as config,
        Master(config) as master,
    ):
        master.require_ready(seconds)
        nodes = [psutil.Process(node.process.pid) for node in master.local_nodes.values()]
        processes = [psutil.Process(), *nodes]
        cpu = -sum(sum(process.cpu_times()[:2]) for process in processes)
        take, memory = master.start_take(folder / "take", seconds), []
        while take.poll():
            memory.append(sum(process.memory_info().rss for process in processes) / 1e6)
            time.sleep(0.5)
        cpu += sum(sum(process.cpu_times()[:2]) for process in processes)
        master.wait_until_ready()
        report_rate(open_take(folder / "take"), cpu, memory)
        if collect:
            start = time.perf_counter()
            master.collect(folder / "take", show_progress=False)
            print(f"  collected in {time.perf_counter() - start:.1f} s")


def report_rate(recorded, cpu, memory):
    fps, seconds = recorded.plan.fps, recorded.plan.seconds
    size = sum(int(recorded.entries(camera)["size"].sum()) for camera in recorded.rig.cameras)
    lost = sum(len(gap.frames) for gap in recorded.gaps())
    thirds = ", ".join(f"{part.max():.0f}" for part in np.array_split(np.array(memory), 3))
    print(
        f"{fps:g} fps, {seconds:g} s: {lost} of {len(recorded.frames) * len(recorded.rig.cameras)} "
        f"frames lost; {cpu / seconds:.2f} cores; peak MB of all processes by thirds {thirds}; "
        f"{size / 1e9:.1f} GB at {size / seconds / 1e6:.0f} MB/s"
    )
    shots = recorded.entries(recorded.rig["polar"])
    late = np.quantile(1000 * abs(shots["time"] - shots["frame"] / fps), [0.5, 0.99, 1])
    print("  triggers from their ticks: median {:.2f}, 99% {:.1f}, worst {:.1f} ms".format(*late))
    print("  lost:", Counter(gap.camera for gap in recorded.gaps() for _ in gap.frames) or "none")


def faults(folder):
    """Four faults at once, each on its own host, beside a host with none; then a killed master."""
    names = ("healthy", "killed", "cut", "unplugged", "full")
    devices = {name: {"host": name, "driver": "simulated", "kinds": ["depth"]} for name in names}
    devices["unplugged"]["unplugged_by"] = "unplugged"
    hosts = {name: {"simulated_clock": {"offset_s": 99.0, "drift_ppm": 400}} for name in names}
    with LoopbackRig(folder, {"hosts": hosts, "devices": devices}) as rig:
        with Master(rig.config) as master:
            master.require_ready(OUTAGE_S)
            take = master.start_take(folder / "faults", OUTAGE_S + 8)
            wait_for(lambda: take.poll() and take.elapsed > 3)
            fault_at = take.elapsed
            rig.kill("killed")
            rig.relays["cut"].connected.clear()
            (folder / "unplugged").touch()
            limit_file_size(rig.nodes["full"], 0)
            wait_for(lambda: take.poll() and take.elapsed > fault_at + OUTAGE_S)
            mended_at = take.elapsed
            rig.relays["cut"].connected.set()
            (folder / "unplugged").unlink()
            limit_file_size(rig.nodes["full"], resource.RLIM_INFINITY)
            rig.restart("killed")
            take.wait()
            master.collect(folder / "faults")
        report_faults(open_take(folder / "faults"), fault_at, mended_at)
        killed_master(rig, folder / "orphan")


def limit_file_size(process, size):
    """Every write then fails, as on a full disk."""
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def report_faults(take, fault_at, mended_at):
    for camera in take.rig.cameras:
        gaps = [gap for gap in take.gaps() if gap.camera == camera.name]
        print(f"{camera.name}: {len(take.frames_of(camera))} of {len(take.frames)} frames")
        for _, frames, reason in gaps:
            before, after = fault_at - frames.start / take.rig.fps, frames.stop / take.rig.fps
            print(
                f"  lost from {before:.2f} s before, to {after - mended_at:.2f} s after: {reason}"
            )


def killed_master(rig, out):
    command = [sys.executable, "-m", "phspd", "record", rig.path, "--seconds", "6", "--out", out]
    with subprocess.Popen(command) as master:
        wait_for((out / "recording.json").exists)
        wait_for(lambda: time.perf_counter() > read_log(out).plan.start + 2)
        master.kill()
    print("master killed after 2 s of 6:", flush=True)
    subprocess.run([sys.executable, "-m", "phspd", "collect", rig.path, out], check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["rate", "faults"])
    parser.add_argument("--seconds", type=float, default=90)
    parser.add_argument("--fps", type=float, nargs="+", default=[15])
    parser.add_argument("--collect", action="store_true", help="Also time the collection.")
    parser.add_argument("--folder", help="On the disk to test; 90 s needs 8 GB.")
    arguments = parser.parse_args()
    for fps in arguments.fps:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
            if arguments.measure == "rate":
                rate(Path(scratch), arguments.seconds, fps, arguments.collect)
            else:
                faults(Path(scratch))
