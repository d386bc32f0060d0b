"""Running independent jobs in local processes or on Dask. A job that fails stops no other.

Workers import this first, and set their number of threads before anything imports numpy.
"""

import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

from phspd.annotation.building.settings import Compute
from phspd.cores import collect_garbage_rarely, usable_cores
from phspd.errors import PhspdError, import_extra

MOST_DEFAULT_WORKERS = 16
ATTEMPTS = 3
"""How many workers a job may take down with it."""
CONNECT_TIMEOUT_S = 15
_DIED = "Its worker was killed each time, as when memory runs out. Try again with fewer workers."

Job = TypeVar("Job")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Failure:
    message: str
    trace: str = ""
    """Of an error that nothing foresaw."""


class Workers:
    """This one works in the calling process."""

    def run(
        self, function: Callable[[Job], Result], jobs: Sequence[Job]
    ) -> Iterator[tuple[Job, Result | Failure]]:
        """Start the jobs in order, and yield each as it ends. `function` must be importable."""
        return ((job, attempt(function, job)) for job in jobs)

    def close(self) -> None:
        pass


@contextmanager
def open_workers(compute: Compute) -> Iterator[Workers]:
    """Nothing is started or contacted before there is a job."""
    if compute.scheduler is not None:
        workers: Workers = _DaskWorkers(compute.scheduler)
    elif compute.workers == 0:
        workers = Workers()
    else:
        cores = usable_cores()
        workers = _LocalWorkers(compute.workers or min(cores, MOST_DEFAULT_WORKERS), cores)
    try:
        yield workers
    finally:
        workers.close()


def attempt(function: Callable[[Job], Result], job: Job) -> Result | Failure:
    try:
        return function(job)
    except PhspdError as error:
        return Failure(str(error))
    except OSError as error:
        return Failure(f"{error}. Check the path, its permissions and free space.")
    except Exception as error:
        return Failure(f"Unexpected {type(error).__name__}: {error}", traceback.format_exc())


class _LocalWorkers(Workers):
    """The standard library's pools give up every job when one process dies."""

    def __init__(self, count: int, cores: int):
        self._count, self._cores, self._threads = count, cores, 0
        self._processes: dict[Connection, Any] = {}

    def run(
        self, function: Callable[[Job], Result], jobs: Sequence[Job]
    ) -> Iterator[tuple[Job, Result | Failure]]:
        if not jobs:
            return
        # With few jobs, each gets more of the cores.
        if (threads := max(1, self._cores // min(self._count, len(jobs)))) != self._threads:
            self.close()
            self._threads = threads
        waiting, running = deque(range(len(jobs))), dict[Connection, int]()
        deaths = Counter[int]()
        while waiting or running:
            while waiting and len(running) < self._count:
                pipe = next((p for p in self._processes if p not in running), None) or self._start()
                running[pipe] = waiting.popleft()
                try:
                    pipe.send((function, jobs[running[pipe]]))
                except OSError:
                    continue  # it has died, which the wait below finds
            ready = wait(list(running))
            for pipe in [pipe for pipe in running if pipe in ready]:
                number = running.pop(pipe)
                try:
                    result = pipe.recv()
                except (EOFError, OSError):
                    self._stop(pipe)
                    deaths[number] += 1
                    if deaths[number] < ATTEMPTS:
                        waiting.appendleft(number)
                        continue
                    result = Failure(_DIED)
                yield jobs[number], result

    def close(self) -> None:
        for pipe in list(self._processes):
            self._stop(pipe)

    def _start(self) -> Connection:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        self._processes[ours] = context.Process(target=_serve, args=(theirs, self._threads))
        self._processes[ours].start()
        theirs.close()
        return ours

    def _stop(self, pipe: Connection) -> None:
        process = self._processes.pop(pipe)
        process.kill()
        process.join()
        pipe.close()


def _serve(pipe: Connection, threads: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides
    threading.Thread(target=_end_with_parent, daemon=True).start()
    collect_garbage_rarely()
    os.environ.setdefault("OMP_NUM_THREADS", str(threads))
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    while True:
        try:
            function, job = pipe.recv()
        except (EOFError, OSError):
            return
        pipe.send(attempt(function, job))


def _end_with_parent() -> None:
    """A killed build's workers must not write on beside the next build."""
    if (parent := multiprocessing.parent_process()) is not None:
        parent.join()
        os._exit(1)


class _DaskWorkers(Workers):
    def __init__(self, address: str):
        self._distributed = import_extra("distributed", "cluster")
        self._address = address
        self._client: Any = None

    def run(
        self, function: Callable[[Job], Result], jobs: Sequence[Job]
    ) -> Iterator[tuple[Job, Result | Failure]]:
        if not jobs:
            return
        client = self._connect()
        futures = {
            client.submit(attempt, function, job, pure=False, priority=-place): job
            for place, job in enumerate(jobs)
        }
        for future in self._distributed.as_completed(
            list(futures), client.loop, raise_errors=False
        ):
            if future.cancelled():
                raise PhspdError(
                    f"The Dask scheduler at {self._address} was lost. Start it and run this "
                    "again: finished work is kept."
                )
            try:
                result = future.result()
            except self._distributed.KilledWorker:
                result = Failure(_DIED)
            except Exception as error:
                result = Failure(f"A Dask worker cannot run it ({error}). Install phspd there.")
            yield futures[future], result

    def close(self) -> None:
        if self._client is not None:
            self._client.close()

    def _connect(self) -> Any:
        if self._client is None:
            try:
                self._client = self._distributed.Client(
                    self._address, timeout=CONNECT_TIMEOUT_S, set_as_default=False
                )
            except (OSError, ValueError) as error:
                raise PhspdError(
                    f"No Dask scheduler answers at {self._address} ({error}). Start one with "
                    "`dask scheduler`, and give the address that it prints."
                ) from error
            if not self._client.nthreads():
                print(f"Waiting for `dask worker {self._address}`", file=sys.stderr, flush=True)
        return self._client
