"""The review page, served on loopback to whoever has its address and to no other site."""

import json
import os
import re
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Annotated

import msgspec

from phspd.annotation.review.review import Review, ReviewOptions
from phspd.cores import tensor_threads
from phspd.errors import PhspdError

PAGE_FOLDER = Path(__file__).with_name("page")
MAX_REQUEST_BYTES = 4096
ANSWERS_AT_ONCE = 8

_JSON = "application/json"
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    "Cache-Control": "no-store",  # the pictures are of people, so they stay off the disk
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
# Any port, since an SSH tunnel may have its own. Another name is another site's, rebound to here.
_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]+)?")
_TAKE_ROUTE = re.compile(r"takes/([0-9]{1,9})(/decisions|/frames/([0-9]{1,18})(/bare)?)?")
_FrameNumber = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]


@contextmanager
def serve_review(
    path: Path | str, options: ReviewOptions | None = None, port: int = 0
) -> Iterator[str]:
    """Yield the page's address, whose random path is the key to it. Port 0 is any free one."""
    with tensor_threads() as pool, _Server(port) as server:
        server.review = Review(Path(path), options or ReviewOptions(), pool)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/{server.token}/"
        finally:
            server.stop()


class _Server(ThreadingHTTPServer):
    allow_reuse_address = os.name != "nt"  # there it would share a port that is in use
    request_queue_size = 64
    review: Review

    def __init__(self, port: int):
        self.token = secrets.token_urlsafe(16)
        self._turns, self._stopped = threading.Semaphore(ANSWERS_AT_ONCE), False
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise PhspdError(
                f"Cannot listen on port {port}: {error.strerror}. Choose another --port."
            ) from error

    @contextmanager
    def turn(self) -> Iterator[None]:
        with self._turns:
            if self._stopped:  # the browser keeps its connections open
                raise _RefusedError(HTTPStatus.SERVICE_UNAVAILABLE, "phspd review has stopped.")
            yield

    def stop(self) -> None:
        """Wait for the frames being drawn and the decisions being saved."""
        self.shutdown()
        self._stopped = True
        for _ in range(ANSWERS_AT_ONCE):
            self._turns.acquire()
        self._turns.release(ANSWERS_AT_ONCE)


class _NewDecision(msgspec.Struct, forbid_unknown_fields=True):
    start: _FrameNumber
    stop: _FrameNumber
    accepted: bool | None


class _RefusedError(Exception):
    """Its arguments are a status and a message."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 120

    def handle(self) -> None:
        with suppress(ConnectionError):  # the page was closed
            super().handle()

    def do_GET(self) -> None:
        try:
            route = self._route()
            with self.server.turn():
                status, (media_type, body) = HTTPStatus.OK, self._answer(route)
        except _RefusedError as refusal:
            status, media_type, body = _failure(*refusal.args)
        except (PhspdError, OSError) as error:
            status, media_type, body = _failure(HTTPStatus.UNPROCESSABLE_ENTITY, str(error))
        self.send_response(status)
        for name, value in _HEADERS.items():
            self.send_header(name, value)
        if status != HTTPStatus.OK:  # its body may be unread
            self.send_header("Connection", "close")
        self.send_header("Content-Type", f"{media_type}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_: object) -> None:
        pass

    def _route(self) -> str:
        """What follows the token, once the request is known to be from the page's own user."""
        host = self.headers.get("Host", "")
        origin = self.headers.get("Origin", f"http://{host}")
        if not _LOOPBACK_HOST.fullmatch(host) or origin != f"http://{host}":
            raise _RefusedError(HTTPStatus.FORBIDDEN, "Other sites may not use this page.")
        token, slash, route = self.path.partition("?")[0].removeprefix("/").partition("/")
        if not (secrets.compare_digest(token.encode(), self.server.token.encode()) and slash):
            raise _RefusedError(
                HTTPStatus.FORBIDDEN, "Open the whole address that `phspd review` last printed."
            )
        return route or "index.html"

    def _answer(self, route: str) -> tuple[str, bytes]:
        review, reading = self.server.review, self.command == "GET"
        match = _TAKE_ROUTE.fullmatch(route)
        if match and (number := int(match[1])) < len(review.found):
            if match[2] == "/decisions" and not reading:
                return _as_json(review.decide(number, *msgspec.structs.astuple(self._decision())))
            if match[3] and reading:
                return _as_json(review.frame(number, int(match[3]), overlay=not match[4]))
            if not match[2] and reading:
                return _as_json(review.take(number))
        elif route == "takes" and reading:
            return _as_json(review.takes())
        elif reading and (file := {f.name: f for f in PAGE_FOLDER.iterdir()}.get(route)):
            return _MEDIA_TYPES[file.suffix], file.read_bytes()
        raise _RefusedError(HTTPStatus.NOT_FOUND, "There is no such page.")

    def _decision(self) -> _NewDecision:
        # A form on another site cannot send this type, nor can a script without permission.
        if self.headers.get_content_type() != _JSON:
            raise _RefusedError(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, f"Send {_JSON}.")
        length = self.headers.get("Content-Length", "")
        if not re.fullmatch("[0-9]{1,9}", length) or int(length) > MAX_REQUEST_BYTES:
            raise _RefusedError(HTTPStatus.BAD_REQUEST, f"Send up to {MAX_REQUEST_BYTES} bytes.")
        try:
            return msgspec.json.decode(self.rfile.read(int(length)), type=_NewDecision)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise _RefusedError(HTTPStatus.BAD_REQUEST, f"Not a decision: {error}.") from error


def _as_json(content: object) -> tuple[str, bytes]:
    return _JSON, json.dumps(content, separators=(",", ":")).encode()


def _failure(status: HTTPStatus, message: str) -> tuple[HTTPStatus, str, bytes]:
    return status, "text/plain", message.encode(errors="backslashreplace")
