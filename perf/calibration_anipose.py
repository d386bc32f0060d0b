"""aniposelib's side of perf/calibration.py, run in its own environment.

Arguments: the videos' folder, a folder for results, and each set of held-out frames as 1,2,3.
The last line printed is the seconds that it took to calibrate from all frames.
"""

import sys
import time
from copy import deepcopy
from pathlib import Path

import numpy as np
from aniposelib.boards import CharucoBoard
from aniposelib.cameras import CameraGroup


class InvertedBoard(CharucoBoard):
    """aniposelib cannot read an inverted print by itself."""

    def detect_image(self, image, camera=None):
        return super().detect_image(~image, camera)


def main():
    paths, out = sorted(Path(sys.argv[1]).glob("*.mp4")), Path(sys.argv[2])
    names, videos = [path.stem for path in paths], [[str(path)] for path in paths]
    board = InvertedBoard(4, 5, 0.054, 0.0405, marker_bits=4, dict_size=1000)
    np.random.seed(0)  # noqa: NPY002 (aniposelib samples from the global generator)
    started = time.perf_counter()
    _, rows = CameraGroup.from_names(names).calibrate_videos(videos, board, verbose=False)
    seconds = time.perf_counter() - started
    for number, frames in enumerate(sys.argv[3:]):
        held_out = set(map(int, frames.split(",")))
        group = CameraGroup.from_names(names)
        group.set_camera_sizes_videos(videos)
        kept = [[row for row in own if row["framenum"][1] not in held_out] for own in rows]
        group.calibrate_rows(deepcopy(kept), board, verbose=False)
        group.dump(out / f"{number}.toml")
    print(seconds)


if __name__ == "__main__":
    main()
