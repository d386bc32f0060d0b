"""What the importers share: MATLAB files, and a validation part out of the training subjects."""

import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from phspd.errors import PhspdError
from phspd.storage.dataset.records import digest_of

VALIDATION_EVERY = 10


def read_mat(path: Path, names: Sequence[str]) -> list[np.ndarray]:
    try:
        with path.open("rb") as file:
            content = loadmat(file, variable_names=names)
    except (
        OSError,
        ValueError,
        TypeError,
        IndexError,
        NotImplementedError,
        MatReadError,
        zlib.error,
    ) as error:
        raise PhspdError(f"Cannot read {path} ({error}). Download it again.") from error
    for name in names:
        if not isinstance(content.get(name), np.ndarray) or content[name].dtype.kind not in "fiub":
            raise PhspdError(f"{path} has no array '{name}'. Check that it is the published file.")
    return [content[name] for name in names]


def validation_subjects(training: Iterable[str]) -> set[str]:
    """Every tenth by name, from the second, so that a lone subject stays for training."""
    return set(sorted(set(training))[1::VALIDATION_EVERY])


def listing_digest(root: Path, files: Iterable[Path]) -> str:
    """Of names alone, so that an import goes on once a damaged file has been replaced."""
    return digest_of([file.relative_to(root).as_posix() for file in files])
