"""Bounded, authenticated messages over one TCP connection. docs/protocol.md has the layout."""

import hmac
import secrets
import socket
import struct
import time
from contextlib import suppress
from typing import Any, Self, TypeVar

import msgspec

from phspd.errors import PhspdError
from phspd.sync.messages import Hello, Message, Refusal, Reply, Request, Welcome

PROTOCOL_VERSION = 1
MAX_MESSAGE_BYTES = 256 << 10
MAX_PAYLOAD_BYTES = 4 << 20
TIMEOUT_S = 3.0

_MAGIC = b"PHSPD\n"
_GREETING = struct.Struct("<6sH32s")
_LENGTHS = struct.Struct("<II")
_SEAL_BYTES = 32
_REQUESTS = msgspec.json.Decoder(Request)
_REPLIES = msgspec.json.Decoder(Reply)

Address = tuple[str, int]
Expected = TypeVar("Expected", bound=Message)


class LinkError(PhspdError):
    """The connection failed or broke the protocol, and is of no further use."""


class Connection:
    """One end of a connection. Its key is derived from the secret and both ends' random numbers."""

    def __init__(self, sock: socket.socket, secret: bytes, as_node: bool):
        self._socket, self._as_node = sock, as_node
        self._sent = self._received = 0
        ours = secrets.token_bytes(32)
        self._write(_GREETING.pack(_MAGIC, PROTOCOL_VERSION, ours), TIMEOUT_S)
        greeting = self._read(_GREETING.size, time.monotonic() + TIMEOUT_S)
        magic, version, theirs = _GREETING.unpack(greeting)
        if magic != _MAGIC:
            raise LinkError("another program answers there. Check the address and port")
        if version != PROTOCOL_VERSION:
            raise LinkError(
                f"it speaks protocol {version} and this release speaks {PROTOCOL_VERSION}. "
                "Install the same phspd on every computer"
            )
        self._key = hmac.digest(secret, theirs + ours if as_node else ours + theirs, "sha256")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._socket.close()

    def send(self, message: Message, payload: bytes = b"", timeout_s: float = TIMEOUT_S) -> None:
        text = msgspec.json.encode(message)
        head = _LENGTHS.pack(len(text), len(payload)) + text
        seal = self._seal(self._as_node, self._sent, head, payload)
        self._sent += 1
        self._write(b"".join([head, payload, seal]), timeout_s)

    def receive(self, timeout_s: float = TIMEOUT_S) -> tuple[Any, bytes]:
        deadline = time.monotonic() + timeout_s
        lengths = self._read(_LENGTHS.size, deadline)
        text_size, payload_size = _LENGTHS.unpack(lengths)
        max_payload = 0 if self._as_node else MAX_PAYLOAD_BYTES
        if text_size > MAX_MESSAGE_BYTES or payload_size > max_payload:
            raise LinkError("a message was too long. Check the network")
        rest = memoryview(self._read(text_size + payload_size + _SEAL_BYTES, deadline))
        text, payload = rest[:text_size], bytes(rest[text_size:-_SEAL_BYTES])
        seal = self._seal(not self._as_node, self._received, bytes(lengths) + text, payload)
        self._received += 1
        if not hmac.compare_digest(seal, rest[-_SEAL_BYTES:]):
            raise LinkError("a message failed its checksum. Check the network and the secret")
        try:
            return (_REQUESTS if self._as_node else _REPLIES).decode(text), payload
        except (ValueError, RecursionError) as error:
            raise LinkError(f"a message was malformed ({error}). Check phspd's version") from error

    def fetch(
        self, request: Message, expected: type[Expected], timeout_s: float = TIMEOUT_S
    ) -> tuple[Expected, bytes]:
        """A request's reply and payload. A node's refusal is raised as a `PhspdError`."""
        self.send(request)
        reply, payload = self.receive(timeout_s)
        if isinstance(reply, Refusal):
            raise PhspdError(reply.reason)
        if not isinstance(reply, expected):
            raise LinkError("it answered another question. Check phspd's version")
        return reply, payload

    def ask(
        self, request: Message, expected: type[Expected], timeout_s: float = TIMEOUT_S
    ) -> Expected:
        return self.fetch(request, expected, timeout_s)[0]

    def _seal(self, from_node: bool, number: int, head: bytes, payload: bytes) -> bytes:
        seal = hmac.new(self._key, struct.pack("<?Q", from_node, number) + head, "sha256")
        seal.update(payload)
        return seal.digest()

    def _write(self, data: bytes, timeout_s: float) -> None:
        try:
            self._socket.settimeout(timeout_s)
            self._socket.sendall(data)
        except OSError as error:
            raise _broken(error) from error

    def _read(self, size: int, deadline: float) -> bytearray:
        data = bytearray(size)
        unfilled = memoryview(data)
        try:
            while unfilled:
                self._socket.settimeout(max(deadline - time.monotonic(), 1e-6))
                if not (count := self._socket.recv_into(unfilled)):
                    raise ConnectionResetError("the connection was closed")
                unfilled = unfilled[count:]
        except OSError as error:
            raise _broken(error) from error
        return data


def connect(address: Address, secret: bytes) -> tuple[Connection, Welcome]:
    try:
        sock = socket.create_connection(address, TIMEOUT_S)
    except (OSError, UnicodeError) as error:
        raise _broken(error) from error
    try:
        send_promptly(sock)
        connection = Connection(sock, secret, as_node=False)
        try:
            return connection, connection.ask(Hello(), Welcome)
        except LinkError as error:
            if isinstance(error.__cause__, TimeoutError):
                raise
            raise LinkError("it refused us. Give both computers the same secret file") from error
    except BaseException:
        sock.close()
        raise


def send_promptly(sock: socket.socket) -> None:
    with suppress(OSError):  # the peer has already gone, which the first read reports
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _broken(error: Exception) -> LinkError:
    cause = getattr(error, "strerror", None) or error
    return LinkError(
        f"no answer ({cause}). Check that `phspd node` runs there, the cable and the firewall"
    )
