"""The exports' small take in a tilted world, with a quality table, to decide on freely."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from phspd.annotation.review.review import Review, ReviewOptions
from phspd.storage.tables import write_table
from tests.annotation.export.conftest import FRAMES, open_model, scene  # noqa: F401

DOUBTS = [0.1, 0.2, 3.0, 0.1, 0.8, 0.75]
REASON = "the left arm is in <b>empty</b> space"


@pytest.fixture
def labels(scene, tmp_path):  # noqa: F811
    """Frames 2 to 8, without 6. Frame 4 is rejected and half a metre off; 7 and 8 are doubtful."""
    folder = shutil.copytree(scene.folder, tmp_path / "labels" / "boxe é")
    rows = [
        (frame, int(doubt < 1), REASON if doubt >= 1 else "", doubt, 10 + frame)
        for frame, doubt in zip(FRAMES.tolist(), DOUBTS, strict=True)
    ]
    write_table(folder / "quality.csv", ("frame", "accepted", "reason", "doubt", "views"), rows)
    return folder


@pytest.fixture
def review():
    with ThreadPoolExecutor(1) as pool:
        yield lambda path, **options: Review(path, ReviewOptions(**options), pool)
