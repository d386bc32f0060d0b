"""Small pictures and exposure measures of a node's newest frames."""

import numpy as np

from phspd.acquisition.recorder import TimedFrame
from phspd.polarization.mosaic import white_level
from phspd.storage.images import decode_image, encode_image
from phspd.storage.recording_codec import encode_frame
from phspd.sync.messages import Measures

THUMBNAIL_SIZE = (400, 300)
DEPTH_RANGE_M = 6.0


def thumbnail(timed: TimedFrame) -> bytes:
    import cv2

    camera, image = timed.camera, _image(timed)
    scale = min(THUMBNAIL_SIZE[0] / camera.width, THUMBNAIL_SIZE[1] / camera.height)
    size = max(1, int(camera.width * scale)), max(1, int(camera.height * scale))
    if camera.kind == "event":
        shown = np.full(size[::-1], 128, np.uint8)
        rows = image["y"].astype(int) * size[1] // camera.height
        shown[rows, image["x"].astype(int) * size[0] // camera.width] = 255 * image["on"]
    elif camera.kind == "depth":
        small = cv2.resize(image, size, interpolation=cv2.INTER_NEAREST)
        levels = cv2.convertScaleAbs(small, alpha=255 * camera.depth_unit / DEPTH_RANGE_M)
        shown = cv2.applyColorMap(levels, cv2.COLORMAP_TURBO) * (small > 0)[..., None]
    else:
        small = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        white = np.quantile(small, 0.99) + 1 if camera.kind == "infrared" else white_level(image)
        shown = cv2.convertScaleAbs(small, alpha=255 / white)
    return encode_image(shown, ".jpg", 80)


def measure(timed: TimedFrame, frames_per_s: float) -> Measures:
    """`frames_per_s` is how many frames like this one a take keeps."""
    load = len(encode_frame(timed.camera, timed.frame.content)) * frames_per_s
    if timed.camera.kind == "event":
        return Measures(0.0, 0.0, load)
    sample = _image(timed)[::3, ::3]  # an odd step visits all four polarizers
    if timed.camera.kind == "depth":
        return Measures(float((sample > 0).mean()), 0.0, load)
    levels = sample / white_level(sample)
    return Measures(float(levels.mean()), float((levels > 0.99).mean()), load)


def _image(timed: TimedFrame) -> np.ndarray:
    content = timed.frame.content
    return decode_image(content, timed.camera.name) if isinstance(content, bytes) else content
