import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import trimesh

from phspd.annotation.normals.fusion import NormalFusion
from phspd.annotation.normals.job import write_normals
from phspd.annotation.normals.opening import open_fusion
from phspd.errors import PhspdError
from phspd.files import write_json
from phspd.storage.labels import write_labels
from phspd.storage.normal_maps import NormalsFolder
from phspd.storage.rig_file import write_rig

STORED = Path(__file__).parents[2] / "stored/normals_v1"


@pytest.fixture
def normals(cli, take, tmp_path):
    def run(*options, labels=take / "truth.npz"):
        return cli("normals", take, "--labels", labels, "--out", tmp_path / "out", *options)

    return run


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_files_hold_what_the_api_gives(normals, take, tmp_path):
    assert normals("--frames", "2:3").code == 0
    expected, out = open_fusion(take, take / "truth.npz").frame(2), tmp_path / "out"
    stored = cv2.imread(str(out / "normals/000002.png"), cv2.IMREAD_UNCHANGED)[..., ::-1]
    known = expected.confidence > 0
    assert (stored.dtype, stored.shape) == (np.uint16, (512, 612, 3))
    assert not stored[~known].any()
    assert np.abs(stored[known] / 65535 * 2 - 1 - expected.normals[known]).max() < 1e-4
    assert np.array_equal(trimesh.load(out / "points/000002.ply").vertices, expected.points)
    boxes = {
        row["camera"]: tuple(map(int, list(row.values())[2:])) for row in table(out / "boxes.csv")
    }
    read = NormalsFolder(out).read(2)
    assert boxes == expected.boxes == read.boxes
    assert np.array_equal(read.confidence > 0, known)


def test_an_interrupted_run_resumes_with_the_same_files(take, tmp_path, monkeypatch):
    fusion = open_fusion(take, take / "truth.npz")
    write_normals(fusion, tmp_path / "whole")

    def fail_late(self, frame, make=NormalFusion.frame):
        if frame >= 3:
            raise KeyboardInterrupt
        return make(self, frame)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(NormalFusion, "frame", fail_late)
        write_normals(fusion, tmp_path / "out")
    (tmp_path / "out/normals/000000.png").unlink()
    report = write_normals(open_fusion(take, take / "truth.npz"), tmp_path / "out")
    assert (report.kept, report.written) == ([1, 2], [0, 3, 4])
    for file in (tmp_path / "whole").rglob("*.*"):
        twin = tmp_path / "out" / file.relative_to(tmp_path / "whole")
        assert file.read_bytes() == twin.read_bytes(), file


def test_changed_labels_replace_what_came_from_the_old_ones(normals, boxing, tmp_path):
    normals("--frames", "0:2")
    labels = boxing[1].truth.labels
    write_labels(tmp_path, replace(labels, accepted=labels.frame != 1))
    outcome = normals("--frames", "0:2", labels=tmp_path)
    assert "Wrote 1 frame" in outcome.out
    assert "1 skipped: no accepted label" in outcome.out
    assert not list((tmp_path / "out").rglob("000001.p*"))


def test_damaged_and_missing_depth(normals, take, tmp_path):
    (take / "kinect1_depth/000001.png").unlink()
    for folder in take.glob("*_depth"):
        (folder / "000002.png").write_text("damaged")
    (take / "kinect3_depth/000001.png").write_text("damaged")
    for _ in range(2):
        outcome = normals("--frames", "1:3")
        assert (outcome.code, "000001.png is damaged" in outcome.err) == (0, True)
    one_view, empty = table(tmp_path / "out/normals.csv")
    assert float(one_view["coverage"]) > 0.8
    assert empty["skipped"].startswith("too few points (0)")
    assert "000002.png" in empty["skipped"]
    assert "Every frame was skipped" in normals("--frames", "2:3").err


def test_labels_from_some_devices_still_reach_the_polarization_camera(boxing, tmp_path):
    path, studio = boxing
    rig = studio.rig.only_devices(["kinect1", "kinect2"])
    rig = replace(rig, cameras=tuple(replace(c, depth_bias=0.001) for c in rig.cameras))
    write_labels(tmp_path, studio.truth.labels)
    write_rig(tmp_path / "rig.json", rig)
    write_json(tmp_path / "annotation.json", {"version": 1})
    fusion = open_fusion(path, tmp_path)
    assert fusion.target.name == "polar"
    assert fusion.take.rig["kinect1_depth"].depth_bias == 0.001
    assert set(fusion.alignment.views_m) == {"kinect1_depth", "kinect2_depth"}


def test_results_of_two_kinds_are_never_mixed(normals, tmp_path):
    normals("--frames", "2:3")
    assert "recipe is tuned, not paper" in normals("--recipe", "paper").err
    (tmp_path / "out/normals.json").unlink()
    assert "holds other files" in normals().err


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--camera", "front"], "Choose from: polar"),
        (["--neighbours", "9"], "Use 0 to 3"),
        (["--frames", "50:60"], "frames 0 to 4"),
        (["--devices", "polar"], "no depth camera"),
    ],
)
def test_bad_options_are_explained(normals, tmp_path, options, words):
    outcome = normals(*options)
    assert (outcome.code, words in outcome.err) == (1, True), outcome.err
    assert not (tmp_path / "out").exists()


def test_a_stored_folder_opens_and_a_newer_one_is_refused(tmp_path):
    result = NormalsFolder(STORED).read(7)
    assert result.normals[1, 2] == pytest.approx([0.6, 0, -0.8], abs=1e-4)
    assert (result.boxes, result.coverage) == ({"polar": (1, 1, 4, 2)}, 0.5)
    assert result.points.tolist() == [[0, 1, 2], [3, 4, 5]]
    with pytest.raises(PhspdError, match="no normals for frame 8"):
        NormalsFolder(STORED).read(8)
    newer = shutil.copytree(STORED, tmp_path / "newer")
    (newer / "normals.json").write_text(json.dumps({"version": 2}))
    with pytest.raises(PhspdError, match="Upgrade"):
        NormalsFolder(newer).read(7)
