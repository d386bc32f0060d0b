"""Adding a sequence to a PHSPD root without disturbing those that it holds."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from phspd.errors import PhspdError
from phspd.files import write_bytes
from phspd.geometry.rig import Rig
from phspd.storage import phspd_layout as layout
from phspd.storage.phspd_writer import PhspdWriter


@contextmanager
def adding_sequence(root: Path, sequence: str, rig: Rig, inputs: bytes) -> Iterator[PhspdWriter]:
    """Yield a writer to a hidden folder, whose files join `root` if the block succeeds.

    After an interruption, the same `inputs` find the files that were already written.
    """
    calibration = PhspdWriter(root, sequence, rig).calibration()
    _require_room(root, sequence, calibration)
    key = hashlib.sha256(sequence.encode() + calibration + inputs).hexdigest()[:12]
    staging = root / f".{key}.partial"
    yield PhspdWriter(staging, sequence, rig)
    _require_room(root, sequence, calibration)
    # The authors' code opens both pickles, whichever it needs.
    for path in (root / name for name in layout.CALIBRATION_FILES):
        if path == layout.calibration_file(root, sequence) or not path.exists():
            write_bytes(path, calibration)
    for folder in _folders_of(staging, sequence):
        target = root / folder.relative_to(staging)
        target.parent.mkdir(parents=True, exist_ok=True)
        folder.rename(target)
    shutil.rmtree(staging)


def _require_room(root: Path, sequence: str, calibration: bytes) -> None:
    if root.is_file() or _folders_of(root, sequence):
        raise PhspdError(
            f"{root} already holds {sequence}, which will not be overwritten. "
            "Choose another --name or --out."
        )
    own = layout.calibration_file(root, sequence)
    if own is None or not own.exists() or own.read_bytes() == calibration:
        return
    users = [
        name for name in layout.sequence_names(root) if layout.calibration_file(root, name) == own
    ]
    is_spare = all(
        path.is_file() and path.read_bytes() == own.read_bytes()
        for path in (root / name for name in layout.CALIBRATION_FILES)
    )
    if users or not is_spare:
        raise PhspdError(
            f"{own} is another calibration than this take's, and the layout allows {sequence} no "
            "other. Export to a new folder, or give all takes the same --rig."
        )


def _folders_of(root: Path, sequence: str) -> list[Path]:
    found = [*root.glob(f"*/{sequence}"), *root.glob(f"*/*/{sequence}")]
    return [path for path in found if not path.relative_to(root).parts[0].startswith(".")]
