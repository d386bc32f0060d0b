"""Making a dataset from independent takes, in parallel, so that an interrupted run can go on."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from phspd.annotation.building.settings import Compute
from phspd.annotation.building.workers import Failure, open_workers
from phspd.errors import PhspdError
from phspd.files import read_json, write_bytes
from phspd.progress import progress
from phspd.storage.dataset import layout
from phspd.storage.dataset.finishing import finish_dataset
from phspd.storage.dataset.records import About, Manifest, Pack, read_record, record_bytes
from phspd.storage.dataset.writer import is_intact

Job = TypeVar("Job")
_SETTINGS_FILE = "settings.json"


def pack_dataset(
    out: Path,
    origin: str,
    pack_take: Callable[[Path, Job], Pack],
    jobs: Mapping[str, Job],
    about: About,
    settings: dict[str, Any],
    workers: int | None,
    show_progress: bool,
) -> Manifest:
    """`jobs` are by take name. `settings` are plain JSON, and settle what the takes will hold."""
    with layout.writing_dataset(out, origin):
        _require_same(out, settings)
        packs = _finished_packs(out, jobs)
        waiting = [(name, job) for name, job in jobs.items() if name not in packs]
        with (
            open_workers(Compute(workers)) as pool,
            progress("Packing takes", len(waiting), show_progress) as advance,
        ):
            work = partial(_pack_named, pack_take, out.absolute())
            for (name, _), result in pool.run(work, waiting):
                if isinstance(result, Failure):
                    raise PhspdError(f"'{name}' failed: {result.message}\n{result.trace}".strip())
                packs[name] = result
                advance(1)
        return finish_dataset(out, packs.values(), about, settings)


def _pack_named(pack_take: Callable[[Path, Job], Pack], out: Path, named: tuple[str, Job]) -> Pack:
    return pack_take(out, named[1])


def _require_same(out: Path, settings: dict[str, Any]) -> None:
    path = out / layout.WORK_FOLDER / _SETTINGS_FILE
    if path.exists() and read_json(path) != settings:
        raise PhspdError(
            f"{out} was made with other settings or sources, and will not be overwritten. "
            "Give a new folder, or delete it."
        )
    write_bytes(path, record_bytes(settings))


def _finished_packs(out: Path, names: Mapping[str, object]) -> dict[str, Pack]:
    packs = {}
    for file in sorted((out / layout.TAKES_FOLDER).glob(f"[!.]*/{layout.PACK_FILE}")):
        with suppress(PhspdError):
            pack = read_record(file, Pack)
            if pack.info.name in names and is_intact(out, pack):
                packs[pack.info.name] = pack
    return packs
