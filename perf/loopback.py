"""A rig of real node processes on loopback, with links and cameras that can be made to fail."""

import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress

import numpy as np
import tomli_w
from msgspec.structs import replace

from phspd.acquisition.config import read_config


def wait_for(condition, timeout_s=90):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError("The rig never reached the expected state.")
        time.sleep(0.02)
    return result


class Relay:
    """A link to a loopback port. While `connected` is clear it is as silent as a pulled cable."""

    def __init__(self, port, delay_s=0.0, jitter_s=0.0):
        self.target, self._delay = port, (delay_s, jitter_s)
        self.connected = threading.Event()
        self.connected.set()
        self.carried = 0
        self.break_after = None
        """Connections are closed once they have carried this many bytes."""
        self._rng = np.random.default_rng(0)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.connected.set()

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                try:
                    far = socket.create_connection(("127.0.0.1", self.target))
                except OSError:
                    near.close()
                    continue
                for ends in ((near, far), (far, near)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, sink):
        total = 0
        with source, suppress(OSError):
            while data := source.recv(1 << 16):
                self.connected.wait()
                if self._delay[0]:
                    time.sleep(max(0.0, self._rng.normal(*self._delay)))
                total += len(data)
                if self.break_after is not None and total > self.break_after:
                    break
                self.carried += len(data)
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


class LoopbackRig:
    """Runs `phspd node` for each client. The master's configuration leads through relays."""

    def __init__(self, folder, content, delays=None):
        self.folder, self.nodes, self.relays = folder, {}, {}
        folder.mkdir(parents=True, exist_ok=True)
        clients = [name for name, host in content["hosts"].items() if not host.get("on_master")]
        self._content = content
        for name in clients:
            self.nodes[name] = self._launch(name)
        for name in clients:
            self.relays[name] = Relay(self._port(name), *(delays or {}).get(name, ()))
        self.path = self._write("master", {n: {"port": r.port} for n, r in self.relays.items()})
        self.config = read_config(self.path)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for name, relay in self.relays.items():
            relay.close()
            self.kill(name)

    def direct(self, name):
        """The master's configuration without a relay to this host."""
        host = replace(self.config.hosts[name], port=self.relays[name].target)
        return replace(self.config, hosts=self.config.hosts | {name: host})

    def kill(self, name):
        self.nodes[name].kill()
        self.nodes[name].wait()
        self.nodes[name].stdout.close()
        self.relays[name].target = 0  # its port may go to some other program

    def restart(self, name):
        self.nodes[name] = self._launch(name)
        self.relays[name].target = self._port(name)

    def _launch(self, name):
        others = {other: {"on_master": True} for other in self._content["hosts"] if other != name}
        path = self._write(f"node-{name}", others | {name: {"port": 0}})
        command = [sys.executable, "-m", "phspd", "node", str(path)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)

    def _port(self, name):
        return int(self.nodes[name].stdout.readline().split(b"127.0.0.1:")[1].split()[0])

    def _write(self, stem, changes):
        hosts = {n: host | changes.get(n, {}) for n, host in self._content["hosts"].items()}
        path = self.folder / f"{stem}.toml"
        path.write_text(tomli_w.dumps(self._content | {"hosts": hosts}), encoding="utf-8")
        return path
