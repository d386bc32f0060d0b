"""The time that a simulated take costs to set up and for each further frame, files included.

python perf/simulate.py
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

from phspd.simulation.settings import StudioSettings
from phspd.simulation.studio import simulate


def seconds(settings, frames):
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        simulate(Path(folder), replace(settings, frames=frames))
        return time.perf_counter() - start


def main():
    print("| Rig | Sensors | First frame, s | Each further frame, ms |")
    for sensors, frames in ((("depth", "keypoints"), 60), (StudioSettings.sensors, 10)):
        for rig in ("v1", "v2"):
            settings = StudioSettings(rig, action="boxing", sensors=sensors)
            cold, warm = seconds(settings, 1), seconds(settings, 1)
            each = (seconds(settings, frames + 1) - warm) / frames
            print(f"| {rig} | {', '.join(sensors)} | {cold:.1f} | {1000 * each:.0f} |")


if __name__ == "__main__":
    main()
