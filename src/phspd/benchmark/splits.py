"""Who is for training, validation and testing."""

import re
from collections.abc import Collection
from pathlib import Path

from phspd.annotation.building.subjects import subject_key
from phspd.benchmark.tasks import Part
from phspd.errors import PhspdError
from phspd.storage.dataset.reader import Dataset
from phspd.storage.dataset.records import TakeInfo
from phspd.storage.tables import Row, read_table

SPLIT_FILE = "split.csv"
SUBJECT_COUNTS = {"v1": 12, "v2": 15}
TEST_SUBJECTS = {"v1": (4, 7, 11), "v2": (1, 2, 7)}
VALIDATION_SUBJECTS = {"v1": (9,), "v2": (5, 13)}
"""The paper has none. These come out of its training subjects."""

_PART_WORDS: dict[str, Part | None] = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
    "testing": "test",
    "unused": None,
}


def official_part(source: str, number: int) -> Part:
    if number in TEST_SUBJECTS[source]:
        return "test"
    return "validation" if number in VALIDATION_SUBJECTS[source] else "train"


def subject_name(take: TakeInfo) -> str:
    """Such as `v1 subject04`: each source numbers its own subjects."""
    return f"{take.source} {take.subject}".strip()


def split_takes(dataset: Dataset, split: Path | None = None) -> dict[str, Part | None]:
    """Each take's part: by `split`, the dataset's own split.csv, or else the published split."""
    if split is None and (dataset.path / SPLIT_FILE).exists():
        split = dataset.path / SPLIT_FILE
    if split is not None:
        return _from_file(split, dataset.takes.values())
    return {name: _published_part(take, dataset.path) for name, take in dataset.takes.items()}


def select_part(dataset: Dataset, part: Part, split: Path | None = None) -> Dataset:
    """The frames of one part, which may be none."""
    takes = [name for name, found in split_takes(dataset, split).items() if found == part]
    return dataset.subset(dataset.index["take"].isin(takes))


def _published_part(take: TakeInfo, dataset: Path) -> Part | None:
    if (stated := take.details.get("part")) in _PART_WORDS:
        return _PART_WORDS[stated]
    number = re.fullmatch(r"subject(\d+)", take.subject)
    if number is None or not 1 <= int(number[1]) <= SUBJECT_COUNTS.get(take.source, 0):
        raise PhspdError(
            f"{dataset} has no published split, since '{subject_name(take)}' is not one of "
            f"PHSPD's subjects. Write {dataset / SPLIT_FILE}, or give --split FILE, with the "
            "columns subject,part and a row such as: "
            f"{take.subject},train (or validation, test or unused)."
        )
    return official_part(take.source, int(number[1]))


def _from_file(path: Path, takes: Collection[TakeInfo]) -> dict[str, Part | None]:
    subjects = {subject_name(take): take for take in takes}
    parts: dict[str, Part | None] = {}
    people: dict[str, Row] = {}
    for row in read_table(path, ("subject", "part")):
        if (word := row.text("part").lower()) not in _PART_WORDS:
            raise row.error("part", "is not understood. Write train, validation, test or unused")
        name, part = _named_subject(row, subjects), _PART_WORDS[word]
        if name in parts and parts[name] != part:
            raise row.error("subject", "is in two parts. Keep one of the rows")
        parts[name] = part
        if part is not None and (person := subject_key(row.text("person"))):
            first = people.setdefault(person, row)
            if _PART_WORDS[first.text("part").lower()] != part:
                raise row.error(
                    "person", f"is in another part on line {first.line}. Put both in one"
                )
    if unlisted := sorted(subjects.keys() - parts.keys()):
        raise PhspdError(
            f"{path} does not list {', '.join(unlisted[:10])}. Give each subject a part, or unused."
        )
    _require_one_spelling(path, parts)
    return {take.name: parts[subject_name(take)] for take in takes}


def _named_subject(row: Row, subjects: dict[str, TakeInfo]) -> str:
    written = f"{row.text('source')} {row.text('subject')}".strip()
    if written in subjects:
        return written
    key = subject_key(written)
    found = [
        name
        for name, take in subjects.items()
        if key in (subject_key(name), subject_key(take.subject))
    ]
    if len(found) > 1:
        raise row.error("subject", f"could be {' or '.join(found)}. Write it in full")
    if not found:
        raise row.error("subject", "is not in the dataset. See `phspd dataset info` for names")
    return found[0]


def _require_one_spelling(path: Path, parts: dict[str, Part | None]) -> None:
    """`Ana` on one day and `ana` on another are one person."""
    used = {name: part for name, part in parts.items() if part is not None}
    spellings: dict[str, str] = {}
    for name, part in used.items():
        if used[other := spellings.setdefault(subject_key(name), name)] != part:
            raise PhspdError(
                f"{path} puts '{other}' and '{name}' in different parts, and they seem to be one "
                "person. Put both in one."
            )
