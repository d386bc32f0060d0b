"""Reading depth images, against OpenCV, in processor time: python perf/takes.py [DATA]"""

import sys
import time
import timeit
from pathlib import Path

import cv2

from phspd.storage.images import read_image


def compare_decoding(name, paths):
    def each(read):
        runs = timeit.repeat(lambda: list(map(read, paths)), timer=time.process_time, number=1)
        return 1000 * min(runs) / len(paths)

    ours, theirs = each(read_image), each(lambda path: cv2.imread(str(path), cv2.IMREAD_UNCHANGED))
    print(f"{name}: {ours:.2f} ms an image, cv2.imread {theirs:.2f} ms, {theirs / ours:.1f}x")


def main(data):
    compare_decoding("Kinect v2 depth", sorted(data.glob("studio-take/*_depth/*.png")))
    compare_decoding("Real 1024x1024 depth", sorted(data.glob("real-people/*/*_depth/*.png")))


if __name__ == "__main__":
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else default)
