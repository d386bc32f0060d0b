"""Every view on one sheet, and a page on loopback that keeps it fresh."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

from phspd.acquisition.master import Master
from phspd.acquisition.thumbnails import THUMBNAIL_SIZE
from phspd.errors import PhspdError
from phspd.storage.images import decode_image, encode_image
from phspd.sync.messages import Done, Preview

COLUMNS = 4
_CAPTION_ROWS = 24
_PAGE = b"""<!doctype html><meta charset="utf-8"><title>phspd preview</title>
<body style="margin:0;background:#000"><img alt="All views" style="max-width:100%;max-height:100vh">
<script>
const sheet = document.images[0];
const next = () => setTimeout(() => sheet.src = "sheet.jpg?" + Date.now(), 250);
sheet.onload = () => { sheet.style.opacity = 1; next(); };
sheet.onerror = () => { sheet.style.opacity = 0.2; next(); };
next();
</script>"""


def contact_sheet(master: Master) -> np.ndarray:
    """An RGB picture of each camera's newest frame. A device with a problem shows as red."""
    tiles = [tile for device in master.config.devices for tile in _device_tiles(master, device)]
    columns = min(COLUMNS, len(tiles))
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % columns)
    return np.vstack([np.hstack(tiles[at : at + columns]) for at in range(0, len(tiles), columns)])


@contextmanager
def serve_preview(master: Master) -> Iterator[str]:
    """Yield the page's address. Its random path keeps other users and web pages out."""
    root = f"/{secrets.token_urlsafe(16)}/"

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == root:
                self._send("text/html", _PAGE)
            elif path == f"{root}sheet.jpg":
                self._send("image/jpeg", encode_image(contact_sheet(master), ".jpg", 85))
            else:
                self.send_error(404)

        def _send(self, media_type: str, body: bytes) -> None:
            with suppress(OSError):  # the page was closed
                self.send_response(200)
                self.send_header("Content-Type", media_type)
                self.send_header("Cache-Control", "no-store")
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{root}"
        finally:
            server.shutdown()


def _device_tiles(master: Master, device: str) -> list[np.ndarray]:
    link, status = master.links[master.config.devices[device].host], master.device_status(device)
    if status and not master.device_problem(device):
        infrared = bool(link.plan and link.plan.infrared)
        names = [c.name for c in status.cameras if infrared or c.kind != "infrared"]
        with suppress(PhspdError), link.connect() as connection:
            pictures = {name: connection.fetch(Preview(name), Done)[1] for name in names}
            if pictures:
                return [_tile(name, decode_image(jpeg, name)) for name, jpeg in pictures.items()]
    return [_tile(f"{device}: no picture", np.full((*THUMBNAIL_SIZE[::-1], 3), (140, 0, 0)))]


def _tile(caption: str, picture: np.ndarray) -> np.ndarray:
    import cv2

    width, height = THUMBNAIL_SIZE
    tile = np.zeros((_CAPTION_ROWS + height, width + 4, 3), np.uint8)
    picture = np.atleast_3d(picture)[:height, :width]
    tile[_CAPTION_ROWS:][: picture.shape[0], : picture.shape[1]] = picture
    cv2.putText(tile, caption, (4, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255,) * 3, 1, cv2.LINE_AA)
    return tile
