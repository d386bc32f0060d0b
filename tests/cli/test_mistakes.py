"""One of phspd's folders, given where another is wanted."""

import shutil
from pathlib import Path

import pytest

from phspd.storage.finding import find_takes
from tests.storage.takes import save_json, save_take

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize(
    ("command", "folders", "kind"),
    [
        ("info", ["dataset_v1"], "a dataset"),
        ("info", ["annotation_v1"], "a labels folder"),
        ("score", ["submission_v1", "dataset_v1"], "a submission"),
        ("score", ["dataset_v1", "run_v1"], "a run"),
    ],
)
def test_the_message_says_what_was_given(cli, command, folders, kind):
    outcome = cli(command, *(STORED / folder for folder in folders))
    assert outcome.code == 1 and f"It is {kind}" in outcome.err


def test_masks_are_not_taken_for_takes(tmp_path):
    save_take(tmp_path / "real")
    save_take(tmp_path / "dataset/work/labels/a/masks", rig=False)
    save_json(tmp_path / "dataset/work/origin.json", {})
    shutil.copytree(STORED / "normals_v1", tmp_path / "normals")
    assert [take.key for take in find_takes(tmp_path)] == ["real"]


def test_export_chooses_among_labels_folders_as_review_does(cli, tmp_path):
    export = "export", tmp_path / "labels", "--format", "trc", "--out", tmp_path / "a.trc"
    shutil.copytree(STORED / "annotation_v1", tmp_path / "labels" / "first")
    assert cli(*export).code == 0
    shutil.copytree(STORED / "annotation_v1", tmp_path / "labels" / "second")
    assert "holds 2 takes. Choose one with --take" in cli(*export).err
    assert cli(*export, "--take", "Second").code == 0
