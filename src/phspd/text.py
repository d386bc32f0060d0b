"""Names as people spell them, and as plain text in a terminal or a page."""

import re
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


def markdown_text(text: str) -> str:
    """Names come from files, and must not become links, markup, formulas or table cells."""
    return re.sub(r"[\\`*_\[\]<>|&~$#!@]|:(?=//)", r"\\\g<0>", " ".join(printable(text).split()))
