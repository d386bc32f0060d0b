"""Jobs for real worker processes, which import this module and little else."""

import os
import signal
import time

from phspd.errors import PhspdError


def misbehave(job):
    kind, log = job
    with log.open("a") as file:
        file.write(f"{kind}\n")
    if kind == "always dies" or (kind == "dies once" and log.read_text().count(kind) == 1):
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
    if kind == "bad input":
        raise PhspdError("Check it.")
    return 1 / 0 if kind == "bug" else kind.upper()


def hold_lock(path):
    from filelock import FileLock

    with FileLock(path):
        print("held", flush=True)
        time.sleep(300)
