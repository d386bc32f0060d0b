"""A node's listening end: one thread for each connection, and a limit on their number."""

import ipaddress
import secrets
import socket
import socketserver
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from phspd.errors import PhspdError
from phspd.sync.clock import Clock
from phspd.sync.messages import Hello, Message, Ping, Pong, Refusal, Request, Welcome
from phspd.sync.wire import TIMEOUT_S, Address, Connection, LinkError, send_promptly

MAX_CONNECTIONS = 64
IDLE_S = 60.0

Answer = Callable[[Request], tuple[Message, bytes]]


def is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return address.lower() == "localhost"


class NodeServer(socketserver.ThreadingTCPServer):
    """Answers `Hello` and `Ping` itself, and passes other requests to `answer`."""

    daemon_threads = True
    request_queue_size = MAX_CONNECTIONS
    # On Windows this option would let a second program share the port.
    allow_reuse_address = sys.platform != "win32"

    def __init__(self, host: str, address: Address, secret: bytes, clock: Clock, answer: Answer):
        if not secret and not is_loopback(address[0]):
            raise PhspdError(f"Listening on {address[0]} needs a shared secret. Set secret_file.")
        self._welcome = Welcome(host, secrets.token_hex(8))
        self._secret, self._clock, self._answer = secret, clock, answer
        self._places = threading.Semaphore(MAX_CONNECTIONS)
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        try:
            super().__init__(address, socketserver.BaseRequestHandler)
        except OSError as error:
            raise PhspdError(
                f"Cannot listen on {address[0]}:{address[1]} ({error.strerror}). Check that the "
                f"address of host '{host}' is this computer's, and that no node runs here already."
            ) from error

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._places.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            with suppress(LinkError):
                send_promptly(request)
                self._serve(Connection(request, self._secret, as_node=True))
        finally:
            self._places.release()

    def _serve(self, connection: Connection) -> None:
        patience = TIMEOUT_S  # until the peer has shown that it knows the secret
        while True:
            request, _ = connection.receive(patience)
            patience = IDLE_S
            if isinstance(request, Ping):
                connection.send(Pong(self._clock()))
            elif isinstance(request, Hello):
                connection.send(self._welcome)
            else:
                try:
                    reply, payload = self._answer(request)
                except (PhspdError, OSError) as error:
                    reply, payload = Refusal(str(error)), b""
                connection.send(reply, payload, IDLE_S)
