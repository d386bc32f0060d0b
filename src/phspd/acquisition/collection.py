"""Bringing a take's files from the nodes to the master. The nodes keep their copies."""

import hashlib
import os
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from threading import Event

from phspd.errors import PhspdError
from phspd.progress import progress
from phspd.storage.finding import find_takes
from phspd.storage.frame_files import RECORDING_LOG
from phspd.storage.recording_log import CollectedFile, RecordingLog, read_log, write_log
from phspd.storage.take_metadata import METADATA_FILE, read_metadata, write_metadata
from phspd.sync.link import NodeLink
from phspd.sync.messages import Block, Files, ListFiles, ReadBlock
from phspd.sync.wire import MAX_PAYLOAD_BYTES, Connection, LinkError

ATTEMPTS = 3
BLOCK_TIMEOUT_S = 60.0


def find_recordings(path: Path, only_uncollected: bool) -> list[Path]:
    folders = [found.path for found in find_takes(path) if (found.path / RECORDING_LOG).is_file()]
    if not folders:
        raise PhspdError(f"{path} holds no take from `phspd record`. Check the path.")
    return [folder for folder in folders if not only_uncollected or read_log(folder).uncollected]


def collect(folder: Path, links: Mapping[str, NodeLink], show_progress: bool = True) -> list[str]:
    """Fetch what is missing or differs, and return a message for each host that failed.

    Run again, it resumes; on a collected take, it checks every byte and mends any damage.
    """
    log, failures, listings = read_log(folder), [], {}
    for host in log.hosts:
        try:
            if host not in links:
                raise PhspdError("Use the configuration that the take was recorded with.")
            listings[host] = _list_files(links[host], log)
        except PhspdError as error:
            failures.append(links[host].explain(error) if host in links else f"{host}: {error}")
    megabytes = sum(size >> 20 for sizes in listings.values() for size in sizes.values())
    cancelled = Event()
    with (
        progress("Collecting MB", megabytes, show_progress) as advance,
        ThreadPoolExecutor() as pool,
    ):
        jobs = {
            host: pool.submit(_fetch_all, links[host], log, sizes, folder, advance, cancelled)
            for host, sizes in listings.items()
        }
        try:
            for host, job in jobs.items():
                try:
                    log.files |= job.result()
                except PhspdError as error:
                    failures.append(links[host].explain(error))
                    continue
                log.uncollected = [other for other in log.uncollected if other != host]
                log.local_folders.pop(host, None)
                write_log(folder, log)
        finally:
            cancelled.set()
    on_nodes = {name for sizes in listings.values() for name in sizes}
    for name, expected in log.files.items():
        if name not in on_nodes and not _is_intact(folder / name, expected):
            failures.append(f"{folder / name} has changed, and no node has it. Restore a backup.")
    if not log.uncollected:  # a master that died mid-take never marked it
        metadata = read_metadata(folder / METADATA_FILE)
        write_metadata(
            folder / METADATA_FILE, metadata | {"status": metadata.get("status", "complete")}
        )
    return failures


def _list_files(link: NodeLink, log: RecordingLog) -> dict[str, int]:
    """Waits for the node to finish the take."""
    with link.connect() as connection:
        ask = partial(connection.ask, ListFiles(log.plan.take), Files, BLOCK_TIMEOUT_S)
        if (files := ask()).recording and files.seconds_left > 3 and link.plan is None:
            print(
                f"Host '{link.host}' records for {files.seconds_left:.0f} s more.", file=sys.stderr
            )
        while files.recording:
            time.sleep(0.1)
            files = ask()
    # A node has no say over another host's files.
    own = log.hosts[link.host]
    sizes = {name: size for name, size in files.sizes.items() if name.rpartition("-")[0] in own}
    expected = link.host in log.uncollected and log.plan.frames > 0
    if expected and not sizes and not any(problem.device in own for problem in log.problems):
        raise PhspdError("It has no files of this take. Check the host's folder setting.")
    return sizes


def _is_intact(path: Path, expected: CollectedFile) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == expected.sha256


def _fetch_all(
    link: NodeLink,
    log: RecordingLog,
    sizes: dict[str, int],
    folder: Path,
    advance: Callable[[int], None],
    cancelled: Event,
) -> dict[str, CollectedFile]:
    def on_block(size: int) -> None:
        if cancelled.is_set():
            raise PhspdError("The collection was interrupted. Run `phspd collect`.")
        advance(size >> 20)

    collected = {}
    for name, size in sizes.items():
        if name in log.files and log.files[name].size > size:
            raise PhspdError(
                f"Its {name} is shorter than the copy collected before, which is kept."
            )
        for attempts_left in reversed(range(ATTEMPTS)):
            try:
                with link.connect() as connection:
                    collected[name] = _fetch(
                        connection, log.plan.take, folder / name, size, on_block
                    )
                break
            except LinkError:
                if not attempts_left:
                    raise
                time.sleep(1)
    return collected


def _fetch(
    connection: Connection, take: str, path: Path, size: int, on_block: Callable[[int], None]
) -> CollectedFile:
    """Each block is either proved equal to the node's or received under the connection's seal."""
    target = path if path.exists() else path.with_name(f"{path.name}.part")
    target.touch()
    whole = hashlib.sha256()
    with target.open("r+b") as file:
        for offset in range(0, size, MAX_PAYLOAD_BYTES):
            block = file.read(MAX_PAYLOAD_BYTES)
            have = hashlib.sha256(block).hexdigest() if block else None
            request = ReadBlock(take, path.name, offset, have)
            reply, payload = connection.fetch(request, Block, BLOCK_TIMEOUT_S)
            block = block if reply.same else payload
            if len(block) != min(MAX_PAYLOAD_BYTES, size - offset):
                raise PhspdError(f"Its {path.name} changed while it was copied. Collect again.")
            if not reply.same:
                file.seek(offset)
                file.write(block)
            whole.update(block)
            on_block(len(block))
        file.truncate(size)
        file.flush()
        os.fsync(file.fileno())
    target.replace(path)
    return CollectedFile(size, whole.hexdigest())
