"""The labels folders under a path, and the takes that they were made from."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from phspd.annotation.building.state import STATE_FILE, TakeState
from phspd.errors import PhspdError
from phspd.files import require_exists
from phspd.storage.dataset.layout import is_dataset, labels_folders
from phspd.storage.frame_files import visible_names
from phspd.storage.labels import LABELS_FILE

MAX_FOLDER_DEPTH = 6


class FoundLabels(NamedTuple):
    folder: Path
    name: str
    """The take's name in a dataset; otherwise the path below the searched folder."""
    subject: str
    built: bool
    """Whether it belongs to a dataset, which has to be built again for decisions to count."""


def find_labels(root: Path) -> list[FoundLabels]:
    """`root` is a labels folder, a built dataset, or a folder with any of those below it."""
    require_exists(root)
    if found := [_named(folder, root) for folder in _walk(root, set(), MAX_FOLDER_DEPTH)]:
        return found
    if is_dataset(root):
        raise PhspdError(
            f"The dataset {root} has no labels to review under work/labels. Only one that "
            "`phspd build` made here has them, as each take is annotated."
        )
    raise PhspdError(
        f"There is no {LABELS_FILE} in or under {root}. Give a folder that `phspd annotate` or "
        "`phspd build` wrote."
    )


def moved_take(recorded: str, moved_to: Path) -> Path:
    """The longest end of the `recorded` path that exists below `moved_to`; else `moved_to`."""
    path = PureWindowsPath(recorded)  # it splits at either slash, wherever the labels were made
    parts = path.parts[1:] if path.anchor else path.parts
    candidates = (moved_to.joinpath(*parts[start:]) for start in range(len(parts)))
    return next(filter(Path.exists, candidates), moved_to)


def _walk(path: Path, visited: set[Path], depth: int) -> Iterator[Path]:
    with suppress(PermissionError):  # such as lost+found
        if depth < 0 or not path.is_dir() or path.resolve() in visited:
            return
        visited.add(path.resolve())
        if (path / LABELS_FILE).is_file():
            yield path
        elif is_dataset(path):
            yield from (f for f in labels_folders(path) if (f / LABELS_FILE).is_file())
        else:
            for name in sorted(visible_names(path)):
                yield from _walk(path / name, visited, depth - 1)


def _named(folder: Path, root: Path) -> FoundLabels:
    name = "/".join(folder.relative_to(root).parts) or root.resolve().name
    state = TakeState()
    with suppress(PhspdError):  # only the names come from it, and the next build reports it
        state = TakeState.read(folder / STATE_FILE)
    return FoundLabels(folder, state.take or name, state.subject, built=bool(state.take))
