"""subjects.csv: each person's gender, body file and consent."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from phspd.errors import PhspdError
from phspd.storage.tables import Row, read_table
from phspd.text import folded

SUBJECTS_FILE = "subjects.csv"

Consent = Literal["yes", "blur", "withdrawn", "unknown"]
_CONSENT_WORDS: dict[Consent, tuple[str, ...]] = {
    "yes": ("yes", "y", "true", "1", "given", "granted"),
    "blur": ("blur", "blurred"),
    "withdrawn": ("withdrawn", "withdrew", "revoked", "no", "n", "false", "0"),
    "unknown": ("", "pending"),
}
_GENDER_LETTERS = {"f": "female", "m": "male", "n": "neutral"}


@dataclass(frozen=True)
class Subject:
    name: str
    gender: str = ""
    body: Path | None = None
    consent: Consent = "yes"


@dataclass(frozen=True)
class Subjects:
    """With no table, everyone is taken to have consented."""

    path: Path | None = None
    rows: dict[str, Subject] = field(default_factory=dict)
    """By `subject_key`."""

    def __getitem__(self, name: str) -> Subject:
        unlisted = Subject(name, consent="yes" if self.path is None else "unknown")
        return self.rows.get(subject_key(name), unlisted)

    def has_withdrawn(self, name: str) -> bool:
        return self[name].consent == "withdrawn"


def subject_key(name: str) -> str:
    """Equal for the spellings of one name: spreadsheets change case and drop leading zeros."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", folded(" ".join(name.split())))


def read_subjects(path: Path) -> Subjects:
    """Other columns, such as names and addresses, are never read."""
    rows: dict[str, Subject] = {}
    for row in read_table(path, ("subject", "consent")):
        name, gender = row.text("subject"), row.text("gender").lower()
        if not name:
            raise row.error("subject", "is empty. Name the subject as in take.json")
        if subject_key(name) in rows:
            raise row.error("subject", "is listed twice. Remove one row")
        body = (row.text("body") or row.text("body_file")).replace("\\", "/")
        file = (path.parent / Path(body).expanduser()).absolute() if body else None
        gender = _GENDER_LETTERS.get(gender, gender)
        rows[subject_key(name)] = Subject(name, gender, file, _consent(row))
    if not rows:
        raise PhspdError(f"{path} lists nobody. Add a row for each subject.")
    return Subjects(path, rows)


def _consent(row: Row) -> Consent:
    for consent, words in _CONSENT_WORDS.items():
        if row.text("consent").lower() in words:
            return consent
    raise row.error("consent", "is not understood. Write yes, blur or withdrawn")
