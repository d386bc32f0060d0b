import json
import socket
import struct
import threading
from contextlib import suppress

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phspd.errors import PhspdError
from phspd.sync import messages as m
from phspd.sync import wire
from phspd.sync.clock import ClockFit
from phspd.sync.server import NodeServer
from phspd.sync.wire import Connection, LinkError, connect

SECRET = b"correct horse battery staple"
TAKE = "20270104-120000-0123abcd"
UPDATE = m.Update(ClockFit(1.0, 2.0), m.Plan(TAKE, 5.0, 15.0, 30, about={"subject": "Zoë"}))


@pytest.fixture
def server():
    def answer(request):
        if isinstance(request, m.TimeDisk):
            raise PhspdError("Not now.")
        return m.Done(), b"payload"

    with NodeServer("lab", ("127.0.0.1", 0), SECRET, lambda: 7.0, answer) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running.server_address
        running.shutdown()


class Tape:
    """A socket that plays `incoming` and keeps what is sent."""

    def __init__(self, incoming):
        self.incoming, self.sent = bytearray(incoming), bytearray()

    def settimeout(self, _):
        pass

    def sendall(self, data):
        self.sent += data

    def recv_into(self, buffer):
        count = min(len(buffer), len(self.incoming), 7)
        buffer[:count] = self.incoming[:count]
        del self.incoming[:count]
        return count


def joined(monkeypatch):
    """A master and a node that have greeted each other, and the tape of each."""
    monkeypatch.setattr(wire.secrets, "token_bytes", bytes)
    tapes = [Tape(struct.pack("<6sH32x", b"PHSPD\n", 1)) for _ in range(2)]
    ends = [Connection(tape, SECRET, bool(side)) for side, tape in enumerate(tapes)]
    assert SECRET not in tapes[0].sent + tapes[1].sent
    tapes[0].sent.clear()
    return *ends, *tapes


def deliver(text):
    """What a node makes of this text from a master that knows the secret."""
    with pytest.MonkeyPatch.context() as patch:
        master, node, sent, received = joined(patch)
        master.send(msgspec.Raw(text))
        received.incoming += sent.sent
        return node.receive()[0]


def test_a_master_with_the_secret_is_answered(server):
    connection, welcome = connect(server, SECRET)
    with connection:
        assert (welcome.host, connection.ask(m.Ping(), m.Pong).time) == ("lab", 7.0)
        with pytest.raises(PhspdError, match="Not now"):
            connection.ask(m.TimeDisk(), m.DiskSpeed)
        assert connection.fetch(UPDATE, m.Done)[1] == b"payload"


@pytest.mark.parametrize("secret", [b"", SECRET + b"!"])
def test_a_wrong_secret_is_refused_with_the_remedy(server, secret):
    with pytest.raises(LinkError, match="same secret"):
        connect(server, secret)


def test_an_address_beyond_loopback_needs_a_secret():
    with pytest.raises(PhspdError, match="needs a shared secret"):
        NodeServer("lab", ("192.0.2.1", 7810), b"", float, print)


def test_a_server_outlives_garbage(server):
    rng = np.random.default_rng(0)
    for size in (0, 3, 40, 48, 5000) * 4:
        greeting = struct.pack("<6sH32x", b"PHSPD\n", 1) * int(rng.integers(2))
        with socket.create_connection(server) as stranger, suppress(OSError):
            stranger.sendall(greeting + rng.bytes(size))
    connection, welcome = connect(server, SECRET)
    connection.close()
    assert welcome.host == "lab"


def test_another_protocol_version_names_the_remedy():
    with pytest.raises(LinkError, match=r"protocol 2.*same phspd"):
        Connection(Tape(struct.pack("<6sH32x", b"PHSPD\n", 2)), SECRET, as_node=False)


def test_no_changed_cut_or_replayed_message_is_accepted(monkeypatch):
    master, node, sent, received = joined(monkeypatch)
    master.send(UPDATE)
    good = bytes(sent.sent)
    assert SECRET not in good
    received.incoming += good * 2
    assert node.receive()[0] == UPDATE
    with pytest.raises(LinkError, match="checksum"):
        node.receive()
    for at in range(len(good)):
        for bad in (good[:at], good[:at] + bytes([good[at] ^ 0x10]) + good[at + 1 :]):
            _, node, _, received = joined(monkeypatch)
            received.incoming += bad
            with pytest.raises(LinkError):
                node.receive()


@pytest.mark.parametrize("lengths", [(2**32 - 1, 0), (wire.MAX_MESSAGE_BYTES + 1, 0), (2, 1)])
def test_a_long_message_is_refused_before_it_is_read(monkeypatch, lengths):
    _, node, _, received = joined(monkeypatch)
    received.incoming += struct.pack("<II", *lengths)
    with pytest.raises(LinkError, match="too long"):
        node.receive()


@pytest.mark.parametrize(
    "name", ["../a-000.mcap", "/a-000.mcap", "..\\a-000.mcap", "C:a-000.mcap", "a-000.mcap\n", ""]
)
def test_no_name_can_be_a_path(name):
    request = {"type": "ReadBlock", "take": TAKE, "file": "a-000.mcap", "offset": 0}
    assert deliver(json.dumps(request).encode()).file == "a-000.mcap"
    for change in ({"file": name}, {"take": name.replace("a-000.mcap", TAKE)}):
        with pytest.raises(LinkError, match="malformed"):
            deliver(json.dumps(request | change).encode())
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert({"sizes": {name: 1}, "recording": False}, m.Files)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=4,
)
FIELDS = [("plan", key) for key in m.Plan.__struct_fields__] + [("clock", "drift")]


@settings(max_examples=300)
@given(st.sampled_from(FIELDS), JSON)
def test_fuzzed_fields_give_a_plan_within_limits_or_an_error(field, value):
    content = msgspec.to_builtins(UPDATE)
    content[field[0]][field[1]] = value
    with suppress(LinkError):
        update = deliver(json.dumps(content).encode())
        assert 0 <= update.plan.seconds <= m.MAX_FRAMES
        assert np.isfinite(update.clock.to_source(update.plan.start))


@settings(max_examples=300)
@given(st.integers(0, 200), st.integers(0, 8), st.binary(max_size=8))
def test_fuzzed_bytes_give_a_request_or_an_error(at, removed, inserted):
    text = msgspec.json.encode(UPDATE)
    with suppress(LinkError):
        assert isinstance(deliver(text[:at] + inserted + text[at + removed :]), m.Update)


def test_deep_nesting_is_an_error():
    text = msgspec.json.encode(UPDATE).replace('"Zoë"'.encode(), b"[" * 100_000 + b"]" * 100_000)
    with pytest.raises(LinkError, match="malformed"):
        deliver(text)
