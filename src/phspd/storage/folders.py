"""Telling phspd's own folders apart, for the user who gives one where another is wanted."""

from pathlib import Path

_KINDS = {
    "dataset.json": "a dataset, which `phspd dataset info` describes",
    "work/origin.json": "an unfinished dataset",
    "labels.npz": "a labels folder, for `phspd review` and `phspd export`",
    "run.json": "a run, from which `phspd predict` makes a submission",
    "submission.json": "a submission, for `phspd score DATASET SUBMISSION`",
    "normals.json": "a folder of normals",
    "take.json": "a take, for `phspd annotate` and `phspd build`",
}


def what_it_is(folder: Path) -> str:
    """A sentence to end a message with, with its leading space; empty for any other folder."""
    kinds = (kind for marker, kind in _KINDS.items() if (folder / marker).is_file())
    return next((f" It is {kind}." for kind in kinds), "")
