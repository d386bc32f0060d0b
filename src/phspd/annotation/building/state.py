"""What a build remembers in `work`, so that the next one redoes only what has changed."""

from pathlib import Path
from typing import TypeVar

from msgspec import Struct

from phspd.files import write_bytes
from phspd.storage.dataset.layout import DATASET_VERSION
from phspd.storage.dataset.records import Pack, read_record, record_bytes

STATE_FILE = "build.json"
Remembered = TypeVar("Remembered", bound="_Memory")


class _Memory(Struct):
    version: int = DATASET_VERSION

    @classmethod
    def read(cls: type[Remembered], path: Path) -> Remembered:
        return read_record(path, cls) if path.exists() else cls()

    def write(self, path: Path) -> None:
        write_bytes(path, record_bytes(self))


class BuildState(_Memory):
    """The choices that protect people. They hold until they are changed on purpose."""

    subjects: str | None = None
    blur_faces: bool = False


class TakeState(_Memory):
    """Each stage is known by a digest of what it was made from."""

    take: str = ""
    subject: str = ""
    evidence_stamp: str = ""
    evidence: str = ""
    labels: str = ""
    annotated: bool = False
    normals: str = ""
    packed: str = ""
    pack: Pack | None = None
    notes: list[str] = []
    """What was corrected, and which files were unusable."""
    job: str = ""
    """Of the whole job that was last finished. If it is unchanged, no worker need look."""


class Survey(Struct):
    stamp: str
    betas: list[float]


class SubjectShape(_Memory):
    subject: str = ""
    settings: str = ""
    betas: list[float] | None = None
    surveys: dict[str, Survey] = {}
    """By take."""
