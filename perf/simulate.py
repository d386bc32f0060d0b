"""The time that a simulated take costs to set up and for each further frame, files included.

python perf/simulate.py
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from phspd.simulation.settings import StudioSettings
from phspd.simulation.studio import simulate


def seconds(settings, frames):
    """On the wall, and of the processor summed over threads."""
    with tempfile.TemporaryDirectory() as folder:
        start = np.array([time.perf_counter(), time.process_time()])
        simulate(Path(folder), replace(settings, frames=frames))
        return np.array([time.perf_counter(), time.process_time()]) - start


def main():
    print("| Rig | Sensors | First frame, s | Each further frame, ms | Its processor time, ms |")
    for sensors, frames in ((("depth", "keypoints"), 40), (StudioSettings.sensors, 6)):
        for rig in ("v1", "v2"):
            settings = StudioSettings(rig, action="boxing", sensors=sensors)
            cold, warm = seconds(settings, 1), seconds(settings, 1)
            wall, cpu = 1000 * (seconds(settings, frames + 1) - warm) / frames
            print(f"| {rig} | {', '.join(sensors)} | {cold[0]:.1f} | {wall:.0f} | {cpu:.0f} |")


if __name__ == "__main__":
    main()
