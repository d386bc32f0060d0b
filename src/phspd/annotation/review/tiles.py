"""Pictures and arrays as the page takes them: base64 inside JSON."""

from base64 import b64encode

import cv2
import numpy as np

from phspd.annotation.pictures import TILE_HEIGHT, TILE_WIDTH
from phspd.errors import UnreadableFrameError
from phspd.polarization.pictures import draw_normals
from phspd.storage.images import encode_image, read_image
from phspd.storage.normal_maps import NormalsFolder, bounding_box, decode_normals

JPEG_QUALITY = 88
NORMALS_MARGIN = 1.25

Tile = dict[str, str]
"""`jpeg`; or `missing`, which says in a few words why there is none, and `detail`."""


def packed(values: np.ndarray, dtype: str) -> str:
    return b64encode(values.astype(dtype).tobytes()).decode()


def picture_tile(image: np.ndarray) -> Tile:
    return {"jpeg": b64encode(encode_image(image, ".jpg", JPEG_QUALITY)).decode()}


def unreadable_tile(problem: object) -> Tile:
    return {"missing": "Cannot be read", "detail": str(problem)}


def normals_tile(folder: NormalsFolder, frame: int) -> Tile:
    file = folder.normal_map_file(frame)
    if not file.exists():
        reason = str(folder.record(frame).get("reason", ""))
        return {"missing": "No normals for this frame", "detail": reason}
    try:
        encoded = read_image(file)
    except UnreadableFrameError as error:
        return unreadable_tile(error)
    if encoded.dtype != np.uint16 or encoded.ndim != 3:
        return unreadable_tile(f"{file} is not a 16-bit RGB normal map.")
    # It is shrunk first, since decoding the whole map takes longer than drawing a camera's view.
    left, top, width, height = bounding_box(encoded[..., 2] != 0)
    scale = min(TILE_WIDTH / max(width, 1), TILE_HEIGHT / max(height, 1)) / NORMALS_MARGIN
    x, y = TILE_WIDTH / 2 - scale * (left + width / 2), TILE_HEIGHT / 2 - scale * (top + height / 2)
    to_tile = np.array([[scale, 0, x], [0, scale, y]])
    small = cv2.warpAffine(encoded, to_tile, (TILE_WIDTH, TILE_HEIGHT), flags=cv2.INTER_NEAREST)
    return picture_tile(draw_normals(decode_normals(small)))
