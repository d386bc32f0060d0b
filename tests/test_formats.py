"""Each stored format's sample opens, and the same file from a later release is refused."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from phspd.acquisition.config import read_config
from phspd.annotation.export.exporting import export_labels
from phspd.annotation.review.verdicts import read_quality, read_verdicts
from phspd.baselines.official import INPUTS_VERSION, Inputs
from phspd.benchmark.group_shape.combination import CORRECTION_VERSION, Correction
from phspd.benchmark.result import read_result
from phspd.benchmark.runs import open_run
from phspd.benchmark.submission import read_header
from phspd.benchmark.versioned import read_versioned
from phspd.errors import PhspdError
from phspd.learning.weights import read_tensors
from phspd.simulation.truth import read_truth
from phspd.storage.dataset.reader import Dataset
from phspd.storage.decisions import read_decisions
from phspd.storage.labels import read_labels
from phspd.storage.normal_maps import NormalsFolder
from phspd.storage.opening import open_take

STORED = Path(__file__).parent / "stored"


def export(folder):
    return export_labels(folder, "trc", folder / "joints.trc")


READERS = {
    "config_v1.toml": read_config,
    "recording_v1/recording.json": open_take,
    "folder_take_v1/rig.json": open_take,
    "folder_take_v1/take.json": lambda folder: open_take(folder).metadata,
    "truth_v1.npz": read_truth,
    "labels_v1.npz": read_labels,
    "annotation_v1/annotation.json": export,
    "decisions_v1/decisions.json": read_decisions,
    "normals_v1/normals.json": lambda folder: NormalsFolder(folder).read(7),
    "dataset_v1/dataset.json": Dataset,
    "run_v1/run.json": open_run,
    "weights_v1/toy.safetensors": lambda folder: read_tensors(folder / "toy.safetensors"),
    "correction_v1.json": lambda path: read_versioned(path, Correction, CORRECTION_VERSION),
    "official_v1/official.json": lambda folder: read_versioned(
        folder / "official.json", Inputs, INPUTS_VERSION
    ),
    "submission_v1/submission.json": read_header,
    "result_v1.json": read_result,
}
"""By the file that holds the version. Each is given the whole sample."""


def pretend_newer(path):
    if path.suffix == ".npz":
        with np.load(path) as stored:
            arrays = dict(stored)
        np.savez(path, **arrays | {"truth_version" if "truth_version" in arrays else "version": 99})
    elif path.suffix == ".safetensors":
        with safe_open(path, "np") as file:
            details = json.loads(file.metadata()["phspd"]) | {"version": 99}
        save_file(load_file(path), path, {"phspd": json.dumps(details)})
    else:
        text = path.read_text(encoding="utf-8")
        path.write_text(re.sub(r'(version"? ?[:=] ?)1', r"\g<1>99", text, count=1), "utf-8")


@pytest.mark.parametrize("file", READERS)
def test_the_sample_opens_and_a_newer_one_is_refused(file, tmp_path):
    sample = file.partition("/")[0]
    (shutil.copytree if "/" in file else shutil.copy)(STORED / sample, tmp_path / sample)
    assert READERS[file](tmp_path / sample) is not None

    pretend_newer(tmp_path / file)
    with pytest.raises(PhspdError, match=rf"{Path(file).name} has format version 99.*Upgrade"):
        READERS[file](tmp_path / sample)


def test_the_stored_quality_table_is_read():
    verdicts = read_verdicts(STORED / "annotation_v1")
    quality = read_quality(STORED / "annotation_v1", verdicts.frame)
    assert verdicts.doubt[[0, 8]].tolist() == [0.295, 0.473]
    assert quality.measures()["median_distance_mm"][0] == "2.63"


def test_the_page_of_formats_lists_every_sample():
    page = (STORED.parents[1] / "docs" / "formats.md").read_text(encoding="utf-8")
    listed = set(re.findall(r"`(\w+_v\d+[.\w]*)`", page))
    assert listed == {path.name for path in STORED.glob("*_v*")}
