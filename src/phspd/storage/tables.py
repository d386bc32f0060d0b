"""CSV tables as people and spreadsheets save them, and as spreadsheets can safely open them."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from phspd.errors import PhspdError
from phspd.files import read_text, write_text
from phspd.text import folded

DELIMITERS = ",;\t|"
MAX_LINES_ABOVE_HEADER = 20
MAX_FRAME = 2**31 - 1
MAX_TABLE_BYTES = 32 << 20
MAX_ROWS = 1 << 20
"""A spreadsheet's own limit."""

_PLAIN_SIGNS = str.maketrans("０１２３４５６７８９．，−\xa0\u2009\u202f", "0123456789.,-   ")
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)
_GROUPED = re.compile(
    r"[+-]?[1-9]\d{0,2}(?P<mark>[,. '’])\d{3}((?P=mark)\d{3})*((?!(?P=mark))[.,]\d+)?"
)


class Row(NamedTuple):
    path: Path
    line: int
    cells: dict[str, str]
    """By column name in lower case, with _ for spaces."""
    delimiter: str

    def text(self, column: str) -> str:
        """The cell without surrounding space; empty where the table has none."""
        cell = self.cells.get(column, "")
        return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell

    def number(self, column: str, unit: str = "") -> float:
        """The cell as a finite number, with a decimal point or comma. `unit` may follow it."""
        cell = self.text(column).translate(_PLAIN_SIGNS).lower().removesuffix(unit).rstrip()
        if not _NUMBER.fullmatch(cell) and (grouped := _GROUPED.fullmatch(cell)):
            cell = cell.replace(grouped["mark"], "")
        elif self.delimiter == "," and "," in cell and _THOUSANDS.fullmatch(cell):
            raise self.error(column, "could be thousands or decimals. Write it without a comma")
        if not _NUMBER.fullmatch(cell) or not math.isfinite(value := float(cell.replace(",", "."))):
            raise self.error(column, "is not a number. Write it as 1234.5")
        return value

    def integer(self, column: str) -> int:
        value = self.number(column)
        if not value.is_integer() or _THOUSANDS.fullmatch(self.text(column)):
            raise self.error(column, "is not a whole number. Write it with digits only")
        return int(value)

    def error(self, column: str, problem: str) -> PhspdError:
        return PhspdError(
            f"{self.path}, line {self.line}: {column} '{self.text(column)}' {problem}."
        )


def read_table(path: Path, required: Sequence[str]) -> list[Row]:
    """The rows under the header that names the `required` columns, in any order and case."""
    lines = _read_lines(path)
    try:
        start, delimiter, header = _find_header(path, lines, required)
        reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
        rows = []
        for record in reader:
            cells, line = [cell.strip() for cell in record], start + reader.line_num
            if any(cells[len(header) :]):
                raise PhspdError(
                    f"{path}, line {line} has more cells than the header. Quote text that holds "
                    f"'{delimiter}', and write decimals with a point."
                )
            if any(cells):
                rows.append(Row(path, line, dict(zip(header, cells, strict=False)), delimiter))
    except csv.Error as error:
        raise PhspdError(f"{path} is not a CSV table ({error}). Save it as CSV.") from error
    return rows


def read_series(path: Path, column: str) -> dict[int, float]:
    """A column's numbers by the `frame` column, in order. A frame with an empty cell has none."""
    if (plain := _plain_series(path, column)) is not None:
        return plain
    series: dict[int, float] = {}
    for row in read_table(path, ("frame", column)):
        if row.text(column).lower() in ("", "nan"):
            continue
        frame, value = row.integer("frame"), row.number(column)
        if not 0 <= frame <= MAX_FRAME:
            raise row.error("frame", "is not a frame number. Count frames from 0")
        if series.setdefault(frame, value) != value:
            raise row.error("frame", f"is listed twice with different {column}s. Remove one")
    return dict(sorted(series.items()))


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write atomically. Text that a spreadsheet would run as a formula gets a leading quote."""
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(map(_as_text, header))
    writer.writerows(map(_as_text, row) for row in rows)
    write_text(path, output.getvalue())


def _plain_series(path: Path, column: str) -> dict[int, float] | None:
    """numpy is far faster on a table as programs write it. None for any other."""
    lines = _read_lines(path)
    try:
        start, delimiter, header = _find_header(path, lines, ("frame", column))
        if not any(map(str.strip, lines[start:])):
            return {}
        kinds = np.dtype([("", {"frame": "i8", column: "f8"}.get(name, "U1")) for name in header])
        # Before numpy 2.3, a frame of 0.5 would be read as 0.
        whole: dict[int | str, type[int]] = {header.index("frame"): int}
        table = np.loadtxt(lines[start:], kinds, None, delimiter, whole, ndmin=1, quotechar='"')
    except (ValueError, OverflowError, csv.Error):
        return None
    frames, values = (table[f"f{header.index(name)}"] for name in ("frame", column))
    rising = (np.diff(frames, prepend=-1, append=MAX_FRAME + 1) > 0).all()
    if not (rising and np.isfinite(values).all()):
        return None
    return dict(zip(frames.tolist(), values.tolist(), strict=True))


def _read_lines(path: Path) -> list[str]:
    text = read_text(path, MAX_TABLE_BYTES)
    if text.count("\n") > MAX_ROWS:
        raise PhspdError(f"{path} has over {MAX_ROWS:,} rows. Check that it is the right file.")
    return io.StringIO(text).readlines()


def _as_text(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    text = cell.replace("\r\n", "\n").replace("\r", "\n")
    runs = _FORMULA.match(text.lstrip()) and not _NUMBER.fullmatch(text)
    return f"'{text.lstrip()}" if runs else text


def _column_name(heading: str) -> str:
    """`# Time (s)` is `time`. Any other unit stays in the name, so that it is never misread."""
    return "_".join(re.sub(r"[(\[](s|sec|seconds)[)\]]", "", folded(heading)).lstrip("#").split())


def _find_header(
    path: Path, lines: list[str], required: Sequence[str]
) -> tuple[int, str, list[str]]:
    """The index of the first line of data, the delimiter, and the names of the columns."""
    for number, line in enumerate(lines[: MAX_LINES_ABOVE_HEADER + 1], start=1):
        for delimiter in sorted(DELIMITERS, key=line.count, reverse=True):
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            names = [_column_name(cell) for cell in cells]
            if not set(required) <= set(names):
                continue
            if repeated := [name for name in required if names.count(name) > 1]:
                raise PhspdError(f"{path} has two '{repeated[0]}' columns. Remove one.")
            return number, delimiter, names
    raise PhspdError(
        f"{path} has no header naming its columns. Start it with: {','.join(required)}"
    )
