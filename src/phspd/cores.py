"""Where work is done: the GPU if there is one, or all the cores. Importing this needs no torch."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TYPE_CHECKING

from phspd.errors import PhspdError

if TYPE_CHECKING:
    import torch

MAX_THREADS = 16


def usable_cores() -> int:
    """Those that this process may use: under Slurm or taskset, fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def collect_garbage_rarely() -> None:
    """For a process of phspd's own: going over torch's objects costs a second, in and out."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def choose_device(gpu: bool | None) -> "torch.device":
    """With no preference, a GPU when there is one."""
    import torch

    if gpu is not False and torch.cuda.is_available():
        return torch.device("cuda")
    if gpu:
        raise PhspdError("PyTorch finds no GPU. Install its CUDA build, or leave out --gpu.")
    return torch.device("cpu")


@contextmanager
def tensor_threads() -> Iterator[ThreadPoolExecutor]:
    """As many threads as torch would use, each running whole operations on its own.

    Splitting every small operation between cores costs more than it saves.
    """
    import torch
    from threadpoolctl import threadpool_limits

    count = torch.get_num_threads()
    torch.set_num_threads(1)
    pool = ThreadPoolExecutor(min(count, MAX_THREADS))
    try:
        with threadpool_limits(1, "blas"):
            yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(count)
