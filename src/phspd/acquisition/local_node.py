"""The node of the master's own cameras. It is a process apart, so each outlives the other."""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from phspd.acquisition.config import RigConfig
from phspd.acquisition.node import Node, prepare_process
from phspd.errors import PhspdError

EXIT_S = 5.0
RESTART_S = 0.5


class LocalNode:
    """Starts the process, and starts it again on the same port should it die."""

    def __init__(self, config: RigConfig, host: str):
        self._config, self._host, self._port = config, host, 0
        self._closed, self._starting = False, threading.Lock()
        self.process = self._start()

    def wait_for_port(self) -> int:
        self._port = self._read_port()
        threading.Thread(target=self._restart_when_dead, daemon=True).start()
        return self._port

    def release(self) -> None:
        """Tell it to exit, once it has finished any take."""
        with self._starting, suppress(OSError):
            self._closed = True
            assert self.process.stdin
            self.process.stdin.close()

    def wait(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(EXIT_S)

    def _start(self) -> subprocess.Popen[bytes]:
        host = replace(self._config.hosts[self._host], address="127.0.0.1", port=self._port)
        config = replace(self._config, hosts={self._host: host})
        Path(host.folder).mkdir(parents=True, exist_ok=True)
        self._log = Path(host.folder) / "node.log"
        with self._log.open("ab") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                # Ctrl-C is for the master, which then ends the take in good order.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        assert process.stdin
        process.stdin.write(msgspec.json.encode(config) + b"\n")
        process.stdin.flush()
        return process

    def _read_port(self) -> int:
        assert self.process.stdout
        with self.process.stdout as output:
            line = output.readline().decode().strip()
        if not line.isdigit():
            raise PhspdError(line or f"The node of '{self._host}' did not start. See {self._log}.")
        return int(line)

    def _restart_when_dead(self) -> None:
        while True:
            self.process.wait()
            time.sleep(RESTART_S)
            with suppress(PhspdError, OSError):  # the link reports that the node is away
                with self._starting:
                    if self._closed:
                        return
                    self.process = self._start()
                self._read_port()


def _main() -> None:
    # The pipes move off the standard numbers, where an SDK might print to or wait on them.
    from_master, to_master = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    prepare_process()
    config = msgspec.json.decode(from_master.readline(), type=RigConfig)
    with to_master:
        try:
            node = Node(config, next(iter(config.hosts)))
        except (PhspdError, OSError) as error:
            to_master.write(str(error).encode())
            return
        to_master.write(str(node.port).encode())
    with node:
        from_master.read()  # until the master lets go, or dies
        while node.recording:
            time.sleep(0.05)


if __name__ == "__main__":
    _main()
