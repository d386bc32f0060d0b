import json
import shutil
from base64 import b64decode
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

from phspd.annotation.building.state import STATE_FILE, TakeState
from phspd.annotation.review.finding import find_labels, moved_take
from phspd.errors import PhspdError
from phspd.storage.dataset.layout import labels_folder, writing_dataset
from phspd.storage.decisions import read_reviewed_labels
from phspd.storage.images import decode_image, write_image
from phspd.storage.labels import read_labels, write_labels
from phspd.storage.normal_maps import NormalsFolder, encode_normals
from phspd.storage.rig_file import write_rig
from tests.annotation.review.conftest import DOUBTS, REASON

COLOR, DEPTH = 1, 2


def picture(tile):
    return decode_image(b64decode(tile["jpeg"]), "tile").astype(int)


def floats(text, columns):
    return np.frombuffer(b64decode(text), "<f4").reshape(-1, columns)


def change_record(labels, **changes):
    path = labels / "annotation.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def overlap(opened, frame):
    """Of the drawn body and the person, who is green in the colour images."""
    drawn, bare = (picture(opened.frame(0, frame, on)["views"][COLOR]) for on in (True, False))
    body, person = np.abs(drawn - bare).max(-1) > 30, bare[..., 1] > 125
    return (body & person).sum() / (body | person).sum()


def test_the_body_is_drawn_over_the_person_unless_its_label_is_lost(review, labels):
    opened = review(labels)
    assert [c["name"] for c in opened.take(0)["scene"]["cameras"]] == ["p", "k_color", "k_depth"]
    assert overlap(opened, 8) > 0.85
    assert overlap(opened, 5) > 0.85  # exposed at the lost frame's instant
    assert overlap(opened, 4) < 0.5


def test_each_camera_shows_the_body_at_its_own_instant(review, labels):
    """The colour camera runs one frame late, so it alone shows the move in frame 7's label."""
    stored = read_labels(labels)
    stored.transl[stored.frame == 7] += 0.5
    write_labels(labels, stored)
    opened = review(labels)
    assert overlap(opened, 8) < 0.5
    assert floats(opened.frame(0, 8)["points"], 4)[:, 3].max() < 0.04


def test_the_body_and_its_points_stand_upright(review, labels, scene):
    drawn = review(labels).frame(0, 5)
    truth, points = scene.upright_vertices[5], floats(drawn["points"], 4)
    np.testing.assert_allclose(floats(drawn["vertices"], 3), truth, atol=1e-4)
    distances = KDTree(truth).query(points[:, :3])[0]
    assert len(points) > 500
    assert distances.max() < 0.04
    np.testing.assert_allclose(points[:, 3], distances, atol=1e-3)


def test_a_lost_body_leaves_its_points_unexplained(review, labels):
    assert np.median(floats(review(labels).frame(0, 4)["points"], 4)[:, 3]) > 0.1


def test_a_shape_fitted_to_one_frame_is_the_one_drawn(review, labels, scene):
    stored = read_labels(labels)
    own = np.tile(stored.betas, (len(stored), 1))
    write_labels(labels, replace(stored, betas=0 * stored.betas), frame_betas=own)
    vertices = floats(review(labels).frame(0, 5)["vertices"], 3)
    np.testing.assert_allclose(vertices, scene.upright_vertices[5], atol=1e-4)


def test_decisions_count_at_once_and_reach_the_labels(review, labels):
    opened = review(labels)
    take = opened.take(0)
    assert (take["doubt"], take["reason"][2]) == (DOUBTS, REASON)
    assert take["measures"] == {"views": ["12", "13", "14", "15", "17", "18"]}
    counts = {"frames": 6, "rejected": 1, "decided": 0, "toCheck": 3, "worstDoubt": 3.0}
    assert opened.takes()[0]["counts"] == counts

    opened.decide(0, 4, 5, True)
    verdicts = opened.decide(0, 5, 8, False)
    assert verdicts["accepted"] == read_reviewed_labels(labels).accepted.tolist()
    assert verdicts["accepted"] == [1, 1, 1, 0, 0, 1]
    counts = {"frames": 6, "rejected": 2, "decided": 3, "toCheck": 1, "worstDoubt": 0.75}
    assert review(labels).takes()[0]["counts"] == counts


def test_a_frame_with_no_body_is_shown_and_never_accepted(review, labels):
    stored = read_labels(labels)
    stored.pose[2] = stored.joints[2] = np.nan
    write_labels(labels, stored)
    opened = review(labels)
    drawn = opened.frame(0, 4)
    assert not drawn["vertices"]
    assert drawn["views"] == opened.frame(0, 4, overlay=False)["views"]
    assert picture(drawn["views"][COLOR])[..., 1].max() > 200
    json.dumps([drawn, opened.take(0)], allow_nan=False)
    assert opened.decide(0, 0, 9, True)["accepted"] == [1, 1, 0, 1, 1, 1]


def test_a_take_with_every_frame_rejected_is_still_drawn(review, labels):
    stored = read_labels(labels)
    write_labels(labels, replace(stored, accepted=np.zeros(6, bool), up=None, floor_height=None))
    assert overlap(review(labels), 8) > 0.8


def test_labels_written_again_are_read_again(review, labels):
    opened = review(labels)
    before = opened.frame(0, 8)["centre"]
    write_labels(labels, read_labels(labels).select(slice(0, 2)))
    assert opened.takes()[0]["counts"]["frames"] == 2
    assert opened.frame(0, 8)["centre"] != before


@pytest.mark.parametrize("elsewhere", [False, True])
def test_the_normal_map_is_shown_or_its_absence_explained(review, labels, tmp_path, elsewhere):
    folder = tmp_path / "apart" if elsewhere else labels
    normals = np.zeros((140, 120, 3), np.float32)
    normals[10:50, 80:100], normals[50:90, 80:100] = (0, -1, 0), (1, 0, 0)
    write_image(folder / "normals/000003.png", encode_normals(normals))
    write_image(folder / "normals/000005.png", np.zeros((4, 4, 3), np.uint8))
    NormalsFolder(folder).describe({"cameras": ["p"]})
    NormalsFolder(folder).write_skipped(4, "its label is rejected")
    opened = review(labels, normals=folder if elsewhere else None)
    assert opened.take(0)["scene"]["hasNormals"]
    shown = picture(opened.frame(0, 3)["normalMap"])[[5, 100, 300], 160]
    np.testing.assert_allclose(shown, [[0, 0, 0], [128, 255, 128], [255, 128, 128]], atol=4)
    assert opened.frame(0, 4)["normalMap"]["detail"] == "its label is rejected"
    assert "000005.png" in opened.frame(0, 5)["normalMap"]["detail"]


def test_a_missing_or_damaged_image_costs_only_its_tile(review, labels, scene, tmp_path):
    take = shutil.copytree(scene.take, tmp_path / "take")
    (take / "p/000005.png").unlink()
    (take / "k_depth/000005.png").write_bytes(b"cut short")
    views = review(labels, takes=take).frame(0, 5)["views"]
    assert [sorted(view) for view in views] == [["missing"], ["jpeg"], ["detail", "missing"]]
    assert "000005.png" in views[DEPTH]["detail"]


@pytest.mark.parametrize("recorded", ["/gone/disk/day 1/take", r"D:\gone\day 1\take"])
def test_a_moved_take_is_reported_and_found_again(review, labels, scene, tmp_path, recorded):
    change_record(labels, take=recorded)
    shutil.copytree(scene.folder, labels.with_name("in place"))
    opened = review(labels.parent)
    (problem,) = opened.take(0)["problems"]
    assert recorded in problem
    assert "--from" in problem
    assert opened.frame(0, 5)["vertices"]
    assert opened.decide(0, 2, 3, False)["accepted"][0] == 0

    moved = shutil.copytree(scene.take, tmp_path / "new/day 1/take")
    (tmp_path / "new/take").mkdir()
    opened = review(labels.parent, takes=tmp_path / "new")
    assert [opened.take(n)["scene"]["take"] for n in (0, 1)] == [str(moved), str(scene.take)]
    assert moved_take(recorded, moved) == moved


def test_labels_are_drawn_with_their_own_rig_unless_another_is_given(review, labels, scene):
    write_rig(labels / "rig.json", scene.rig.only_devices(["k"]))
    assert len(review(labels).frame(0, 5)["views"]) == 2
    assert len(review(labels, rig=scene.take / "rig.json").frame(0, 5)["views"]) == 3


def test_a_take_is_chosen_by_name_for_one_labels_folder(review, labels, scene, tmp_path):
    (labels / "annotation.json").unlink()
    for name in ("a", "b"):
        shutil.copytree(scene.take, tmp_path / "takes" / name)
    options = {"takes": tmp_path / "takes", "take_name": "b"}
    assert review(labels, **options).take(0)["scene"]["take"] == str(tmp_path / "takes/b")
    shutil.copytree(labels, labels.with_name("second"))
    with pytest.raises(PhspdError, match="one sequence"):
        review(labels.parent, **options)


def test_another_recording_is_not_drawn_under_the_labels(review, labels):
    stored = read_labels(labels)
    write_labels(labels, replace(stored, time=stored.time + 3))
    take = review(labels).take(0)
    assert "another recording" in take["problems"][0]
    assert take["scene"]["cameras"] == []


def test_labels_alone_can_be_reviewed(review, labels):
    for name in ("quality.csv", "annotation.json", "rig.json"):
        (labels / name).unlink()
    opened = review(labels / "labels.npz")
    take = opened.take(0)
    assert take["doubt"] == [0, 0, 1, 0, 0, 0]
    assert "--from" in take["problems"][0]
    assert "quality.csv" in take["problems"][1]
    assert opened.frame(0, 5)["vertices"]


def test_without_their_body_the_labels_still_take_decisions(review, labels):
    change_record(labels, body="/gone/SMPL_MALE.pkl")
    take = review(labels).take(0)
    assert "scene" not in take
    assert "--body" in take["problems"][0]
    assert take["verdicts"]["counts"]["toCheck"] == 3


def test_a_quality_table_saved_by_a_spreadsheet_reads_the_same(review, labels):
    before, table = review(labels).take(0), labels / "quality.csv"
    header, *rows = table.read_text().replace(",", ";").replace(".", ",").splitlines()
    table.write_text("\r\n".join([header.title(), *reversed(rows)]), encoding="utf-8-sig")
    assert review(labels).take(0) == before


@pytest.mark.parametrize("name", ["labels.npz", "decisions.json"])
def test_a_damaged_take_is_listed_and_stops_no_other(review, labels, name):
    shutil.copytree(labels, labels.with_name("whole"))
    (labels / name).write_text("{")
    opened = review(labels.parent)
    damaged, whole = opened.takes()
    assert name in damaged["error"]
    assert whole["counts"]["frames"] == 6
    with pytest.raises(PhspdError, match=name):
        opened.decide(0, 2, 3, False)
    assert (labels / name).read_text() == "{"


def test_a_datasets_takes_have_their_own_names(labels, tmp_path):
    dataset = tmp_path / "set"
    with writing_dataset(dataset, "build"):
        with pytest.raises(PhspdError, match="no labels to review"):
            find_labels(dataset)
        folder = shutil.copytree(labels, labels_folder(dataset, "Day 1/Boxing"))
        TakeState(take="Day 1/Boxing", subject="S4").write(folder / STATE_FILE)
        labels_folder(dataset, "failed").mkdir()
    assert find_labels(dataset) == [(folder, "Day 1/Boxing", "S4", True)]
    assert [found.name for found in find_labels(tmp_path)] == ["labels/boxe é", "Day 1/Boxing"]
