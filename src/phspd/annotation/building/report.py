"""How a build or an import ended."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from phspd.annotation.building.workers import Failure
from phspd.storage.dataset.layout import WORK_FOLDER
from phspd.storage.dataset.records import Manifest
from phspd.storage.tables import write_table


@dataclass(frozen=True)
class BuildReport:
    """Takes go by their names in the dataset."""

    manifest: Manifest
    built: list[str]
    """Those that this run worked on."""
    failures: dict[str, str]
    skipped: dict[str, str]
    notes: list[str]
    up_to_date: int


def failures_file(dataset: Path) -> Path:
    return dataset / WORK_FOLDER / "failures.csv"


def record_failures(dataset: Path, failures: Mapping[str, Failure]) -> dict[str, str]:
    """Write the table, or remove an earlier one, and return each take's message."""
    rows = [
        [text.encode(errors="backslashreplace").decode() for text in (take, f.message, f.trace)]
        for take, f in sorted(failures.items())
    ]
    if rows:
        write_table(failures_file(dataset), ("take", "error", "traceback"), rows)
    else:
        failures_file(dataset).unlink(missing_ok=True)
    return {take: message for take, message, _ in rows}
