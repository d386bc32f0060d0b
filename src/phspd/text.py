"""Names as people spell them, and plain text for the terminal."""

import unicodedata
from collections.abc import Sequence


def folded(name: str) -> str:
    """Equal for names that differ in letter case, or in how macOS and others store an accent."""
    return unicodedata.normalize("NFKC", name).casefold()


def align_columns(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def printable(text: str) -> str:
    """Names and notes come from files, and must not steer the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
