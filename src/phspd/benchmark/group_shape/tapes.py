"""Lengths as people write them: a table of tape measurements, and a height."""

import re
from pathlib import Path

import numpy as np

from phspd.annotation.building.subjects import subject_key
from phspd.benchmark.tasks import MEASURES
from phspd.errors import PhspdError
from phspd.storage.tables import Row, read_table
from phspd.text import folded

_UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, "inch": 0.0254, "inches": 0.0254}
_ADULT_M = {
    "chest": (0.55, 1.9),
    "waist": (0.45, 2.0),
    "hips": (0.6, 2.0),
    "biceps": (0.15, 0.7),
    "forearm": (0.14, 0.5),
    "thigh": (0.3, 1.1),
    "height": (1.2, 2.3),
}
_OTHER_NAMES = {
    "bust": "chest", "stomach": "waist", "hip": "hips", "bicep": "biceps", "upper arm": "biceps",
    "forearms": "forearm", "thighs": "thigh", "stature": "height",
}  # fmt: skip
_IDLE_WORDS = {"girth", "circumference"}
_BLANKS = {"", "-", "na", "n/a", "#n/a", "nan"}


def parse_height(text: str) -> float:
    """Metres, from such as 1.75, 1,75 m, 175cm or 69in."""
    if match := re.fullmatch(r"(\d+(?:[.,]\d+)?) *([a-z]*)", text.strip().lower(), re.ASCII):
        number = float(match[1].replace(",", "."))
        for unit in [match[2]] if match[2] else ["m", "cm", "mm"]:
            if _is_adult("height", metres := number * _UNITS.get(unit, 0)):
                return metres
    raise PhspdError(f"'{text}' is not an adult's height. Write it as 1.75m, 175cm or 69in.")


def read_tapes(path: Path) -> dict[str, np.ndarray]:
    """`MEASURES` in metres by `subject_key`, NaN where not measured."""
    rows = read_table(path, ("subject",))
    columns, tapes = _columns(path, rows), {}
    unstated = {name: column for name, (column, unit) in columns.items() if unit is None}
    # A table gives its girths in one unit, and often its heights in another.
    girths = {name: column for name, column in unstated.items() if name != "height"}
    for row in rows:
        if not (key := subject_key(row.text("subject"))) or key in tapes:
            raise row.error("subject", "is empty or listed twice. Keep one row for each person")
        tapes[key] = np.full(len(MEASURES), np.nan)
    for name, (column, stated) in columns.items():
        usual = stated or _only_unit(path, rows, girths if name in girths else {name: column})
        for row, sizes in zip(rows, tapes.values(), strict=True):
            if _is_filled(row, column):
                unit = _own_unit(row, column) or usual
                sizes[MEASURES.index(name)] = metres = row.number(column, unit) * _UNITS[unit]
                if not _is_adult(name, metres):
                    raise row.error(column, f"is no adult's {name} in {unit}. Correct or clear it")
    return tapes


def _columns(path: Path, rows: list[Row]) -> dict[str, tuple[str, str | None]]:
    """For each measure that the table has, its column and any unit in the heading."""
    found: dict[str, tuple[str, str | None]] = {}
    for column in dict.fromkeys(column for row in rows for column in row.cells):
        words = [word for word in re.findall(r"[^\W_]+", column) if word not in _IDLE_WORDS]
        unit = words.pop() if words and words[-1] in _UNITS else None
        name = _OTHER_NAMES.get(" ".join(words), " ".join(words))
        if name in found:
            raise PhspdError(f"{path} has two columns for the {name}. Remove one.")
        if name in MEASURES:
            found[name] = column, unit
        elif words and _OTHER_NAMES.get(words[0], words[0]) in MEASURES:
            raise PhspdError(
                f"{path} has a column '{column}', which is not understood. Give each measure one "
                "column, headed such as 'chest (cm)', in m, cm, mm or in."
            )
    if not any(_is_filled(row, column) for row in rows for column, _ in found.values()):
        raise PhspdError(f"{path} has no measurements. Give columns among: {', '.join(MEASURES)}.")
    return found


def _only_unit(path: Path, rows: list[Row], columns: dict[str, str]) -> str:
    """The one in which most of the bare numbers are an adult's."""
    cells = [
        (name, row.number(column))
        for name, column in columns.items()
        for row in rows
        if _is_filled(row, column) and not _own_unit(row, column)
    ]
    fitting = {
        unit: sum(_is_adult(name, number * _UNITS[unit]) for name, number in cells)
        for unit in ("cm", "m", "mm", "in")
    }
    best, second = sorted(fitting, key=fitting.__getitem__, reverse=True)[:2]
    if cells and fitting[best] == fitting[second]:
        raise PhspdError(
            f"The unit of {', '.join(columns)} in {path} is not clear. Put it in the heading, "
            f"such as '{next(iter(columns))} (cm)'."
        )
    return best


def _own_unit(row: Row, column: str) -> str | None:
    """That of a cell such as `95.5 cm`."""
    word = re.split(r"[\d\s]", folded(row.text(column)))[-1]
    return word if word in _UNITS else None


def _is_filled(row: Row, column: str) -> bool:
    return row.text(column).lower() not in _BLANKS


def _is_adult(name: str, metres: float) -> bool:
    return _ADULT_M[name][0] <= metres <= _ADULT_M[name][1]
