"""Joining packed takes into a dataset: its index, manifest, card, metadata and checksums."""

import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from phspd.errors import PhspdError
from phspd.files import atomic_path, write_bytes, write_text
from phspd.storage.dataset import layout
from phspd.storage.dataset.card import data_card
from phspd.storage.dataset.checksums import checksums_text, describe_file, packed_checksums
from phspd.storage.dataset.croissant import croissant_metadata
from phspd.storage.dataset.records import (
    About,
    Manifest,
    Pack,
    digest_of,
    read_manifest,
    record_bytes,
)
from phspd.storage.dataset.writer import INDEX_SCHEMA


def finish_dataset(
    path: Path, packs: Iterable[Pack], about: About, settings: Mapping[str, Any]
) -> Manifest:
    """Make `packs` the dataset, and delete every other packed take. Hold `writing_dataset`."""
    takes = sorted(packs, key=lambda pack: pack.info.name)
    if len({pack.info.name for pack in takes}) < len(takes):
        raise ValueError("Two takes have the same name.")
    fingerprint = digest_of([pack.fingerprint for pack in takes])[:32]
    revision, day = _edition(path, fingerprint)
    tool = f"phspd {version('phspd')}"
    manifest = Manifest(
        layout.DATASET_VERSION, fingerprint, revision, day, tool, about, dict(settings), takes
    )
    _write_index(path, manifest)
    write_bytes(path / layout.DATASET_FILE, record_bytes(manifest))
    write_text(path / layout.CARD_FILE, data_card(manifest))
    index = describe_file(path / layout.INDEX_FILE)
    write_bytes(path / layout.CROISSANT_FILE, record_bytes(croissant_metadata(manifest, index)))

    names = [layout.DATASET_FILE, layout.INDEX_FILE, layout.CARD_FILE, layout.CROISSANT_FILE]
    names += [f"{layout.TAKES_FOLDER}/{pack.folder}/{layout.PACK_FILE}" for pack in takes]
    checksums = {name: describe_file(path / name).sha256 for name in names}
    write_text(path / layout.CHECKSUMS_FILE, checksums_text(checksums | packed_checksums(takes)))

    kept = {pack.folder for pack in takes}
    for entry in list((path / layout.TAKES_FOLDER).glob("*")):
        if entry.is_dir() and entry.name not in kept:
            shutil.rmtree(entry)
    for leftover in path.glob(".*.partial*"):  # of a run that was killed while finishing
        leftover.unlink()
    return manifest


def _edition(path: Path, fingerprint: str) -> tuple[int, str]:
    """The revision and its date, which stand for as long as the content does."""
    revision = 0
    with suppress(PhspdError):
        earlier = read_manifest(path)
        if earlier.fingerprint == fingerprint:
            return earlier.revision, earlier.date
        revision = earlier.revision
    return revision + 1, date.today().isoformat()


def _write_index(path: Path, manifest: Manifest) -> None:
    schema = INDEX_SCHEMA.with_metadata({"fingerprint": manifest.fingerprint})
    with (
        atomic_path(path / layout.INDEX_FILE) as partial,
        pq.ParquetWriter(partial, schema, compression="zstd") as writer,
    ):
        for pack in manifest.takes:
            file = path / layout.TAKES_FOLDER / pack.folder / layout.INDEX_FILE
            with pq.ParquetFile(file) as rows:
                writer.write_table(rows.read(use_threads=False))
