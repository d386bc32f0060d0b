"""Where the released PHSPD v1 dataset keeps each kind of file."""

import re
from pathlib import Path

from phspd.storage.frame_files import child, visible_names

CALIBRATION_FILES = ("CamParams0906.pkl", "CamParams0909.pkl")
FIRST_CALIBRATION_SUBJECTS = (4, 5, 6, 9, 11, 12)
POLAR_FOLDER = "polarization_images"
POLAR_PREFIXES = ("polar0-45_", "polar90-135_")
LABELS_FOLDER = "pose"
JOINTS_FILE = "pose.txt"
SMPL_FILE = "shape_smpl.txt"
MAX_VIEWS = 9


def is_phspd_root(path: Path) -> bool:
    return path.is_dir() and ((path / POLAR_FOLDER).is_dir() or bool(sequence_names(path)))


def sequence_names(root: Path) -> list[str]:
    """The sequences that have depth from any view, such as subject04_group1_time1."""
    if not any(name.lower().startswith("depth") for name in visible_names(root)):
        return []
    folders = [view_folder(root, "depth", view) for view in range(1, MAX_VIEWS + 1)]
    return sorted({n for folder in folders for n in visible_names(folder) if (folder / n).is_dir()})


def view_folder(root: Path, kind: str, view: int) -> Path:
    """`kind`/view1, or one of the spellings that the dataset's readme and archives use."""
    parent, joined = child(root, kind), f"{kind}_view{view}"
    spellings = (child(parent, f"view{view}"), child(root, joined), child(parent, joined))
    return next((folder for folder in spellings if folder.is_dir()), spellings[0])


def describe_sequence(name: str) -> dict[str, str | int]:
    """The subject, group and repetition in a sequence's name, as far as it gives them."""
    match = re.match(r"(subject\d+)(?:_group(\d+)(?:_time(\d+))?)?", name.lower())
    if match is None:
        return {}
    numbers = zip(("group", "repetition"), match.groups()[1:], strict=True)
    return {"subject": match[1], **{key: int(value) for key, value in numbers if value}}


def calibration_file(root: Path, sequence: str) -> Path | None:
    """The pickle for this sequence's subject; None where its name gives no subject."""
    subject = describe_sequence(sequence).get("subject")
    if subject is None:
        return None
    first = int(str(subject).removeprefix("subject")) in FIRST_CALIBRATION_SUBJECTS
    return child(root, CALIBRATION_FILES[0 if first else 1])
