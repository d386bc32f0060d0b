"""Reading text and writing results safely."""

import json
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from phspd.errors import PhspdError

MAX_TEXT_BYTES = 256 << 20
Record = TypeVar("Record")


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a hidden name, with the same suffix, that replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex[:12]}.partial{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield a hidden folder that becomes `path`, which must be new or empty, on success."""
    path = path.resolve()
    if path.is_file() or (path.is_dir() and any(path.iterdir())):
        raise PhspdError(f"{path} is not empty, and will not be overwritten. Give a new folder.")
    partial = path.with_name(f".{uuid.uuid4().hex[:12]}.partial")
    partial.mkdir(parents=True)
    try:
        yield partial
        if path.is_dir():  # it may be someone's working folder, so it stays and is filled
            for entry in list(partial.iterdir()):
                entry.rename(path / entry.name)
        else:
            partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_path(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def require_exists(path: Path) -> None:
    if not path.exists():
        raise PhspdError(f"There is no {path}. Check the path.")


def require_size(path: Path, max_bytes: int) -> None:
    if path.stat().st_size > max_bytes:
        raise PhspdError(f"{path} is over {max_bytes >> 20} MB. Check that it is the right file.")


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    try:
        require_size(path, max_bytes)
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise PhspdError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise PhspdError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def read_json(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> Any:
    try:
        return json.loads(read_text(path, max_bytes))
    except (ValueError, RecursionError) as error:
        raise PhspdError(f"{path} is not valid JSON ({error}). Correct or replace it.") from error


def lower_keys(content: dict[str, Any]) -> dict[str, Any]:
    """The fields of a file that people type, without those that are null."""
    return {key.strip().lower(): value for key, value in content.items() if value is not None}


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")


def require_version(path: Path, found: object, supported: int) -> None:
    """Refuse a stored file whose format this release does not know."""
    number = re.fullmatch(r"([1-9]\d{0,8})(\.0)?", str(found))
    if number is None:
        raise PhspdError(
            f"{path} has no valid format version, such as {supported}. "
            "Check that it is the right file."
        )
    if int(number[1]) > supported:
        raise PhspdError(
            f"{path} has format version {found}, and this release reads up to {supported}. "
            "Upgrade phspd."
        )


def read_versioned_json(
    path: Path, supported: int, max_bytes: int = MAX_TEXT_BYTES
) -> dict[str, Any]:
    content = read_json(path, max_bytes)
    require_version(path, content.get("version") if isinstance(content, dict) else None, supported)
    return content


def read_typed_json(
    path: Path, kind: type[Record], supported: int, remedy: str, max_bytes: int = MAX_TEXT_BYTES
) -> Record:
    """A versioned file as a msgspec structure. `remedy` ends the message if it does not fit."""
    import msgspec  # `phspd info` does without it

    try:
        return msgspec.convert(read_versioned_json(path, supported, max_bytes), kind, strict=False)
    except msgspec.ValidationError as error:
        raise PhspdError(f"{path} is not valid ({error}). {remedy}") from error
