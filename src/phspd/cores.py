"""Where tensors are computed: the GPU if there is one, or all the cores."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch
from threadpoolctl import threadpool_limits

from phspd.errors import PhspdError

MAX_THREADS = 16


def choose_device(gpu: bool | None) -> torch.device:
    """With no preference, a GPU when there is one."""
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
    count = torch.get_num_threads()
    torch.set_num_threads(1)
    pool = ThreadPoolExecutor(min(count, MAX_THREADS))
    try:
        with threadpool_limits(1, "blas"):
            yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(count)
