import json

import numpy as np
import pytest

from phspd.body.skeleton import KEYPOINT_NAMES
from phspd.errors import UnreadableFrameError
from phspd.storage.frame_files import FrameFiles
from phspd.storage.openpose import detect_layout, guess_layout, read_openpose, write_openpose
from tests.storage.takes import save_json


def point(people, name):
    return people[0, KEYPOINT_NAMES.index(name)].tolist()


def numbered(count):
    return [value for index in range(count) for value in (100 + index, 200, 0.5)]


@pytest.mark.parametrize(("version", "key"), [(1.0, "pose_keypoints"), (1.2, "pose_keypoints_2d")])
def test_coco_18_gains_a_mid_hip(tmp_path, version, key):
    path = save_json(tmp_path / "a.json", {"version": version, "people": [{key: numbered(18)}]})
    people = read_openpose(path)
    expected = {"neck": 1, "right_hip": 8, "left_ankle": 13, "left_ear": 17, "mid_hip": 9.5}
    for name, index in expected.items():
        assert point(people, name) == [100 + index, 200, 0.5]
    assert point(people, "left_heel") == [0, 0, 0]


def test_body_25b_is_reordered_with_the_neck_between_the_shoulders(tmp_path):
    values = numbered(25)
    values[3 * 12 + 2] = 0
    path = save_json(tmp_path / "a.json", {"people": [{"pose_keypoints_2d": values}]})
    people = read_openpose(path, "BODY_25B")
    expected = {"left_eye": 1, "right_wrist": 10, "head_top": 18, "right_heel": 24, "neck": 5.5}
    for name, index in expected.items():
        assert point(people, name) == [100 + index, 200, 0.5]
    assert point(people, "right_hip") == point(people, "mid_hip") == [0, 0, 0]


def test_written_files_are_body_25(tmp_path):
    people = np.random.default_rng(0).uniform(0.1, 1, (2, 28, 3)) * [500, 500, 1]
    people[0, 3] = np.nan
    write_openpose(tmp_path / "a.json", people)
    stored = json.loads((tmp_path / "a.json").read_text())["people"]
    expected = np.nan_to_num(people[:, :25])
    np.testing.assert_allclose(stored[0]["pose_keypoints_2d"], expected[0].ravel(), atol=1e-3)
    read = read_openpose(tmp_path / "a.json", "BODY_25")
    np.testing.assert_allclose(read[:, :25], expected, atol=1e-3)
    write_openpose(tmp_path / "a.json", people[:0])
    assert read_openpose(tmp_path / "a.json").shape == (0, 28, 3)


REAL = [
    ("pose2sim/cam0*_json", "BODY_25B", [0, 1, 2, 3, 4, 17, 18], [13, 14, 15, 16]),
    ("real-people/*/keypoints/*", "BODY_25", [0, 15, 16, 17, 18], [10, 11, 13, 14]),
    ("studio-take/keypoints/*", "BODY_25", [0, 15, 16, 17, 18], [10, 11, 13, 14]),
]


@pytest.mark.parametrize(("pattern", "layout", "head", "legs"), REAL)
def test_the_two_25_point_layouts_are_told_apart(data, pattern, layout, head, legs):
    folders = list(data.glob(pattern))
    assert len(folders) >= 3
    for folder in folders:
        paths = list(FrameFiles(folder, (".json",)).values())
        assert detect_layout(paths) == layout
        entries = [p for path in paths[::5] for p in json.loads(path.read_text())["people"]]
        for hidden in (head, [*legs, *range(19, 25)]):
            people = np.array([p["pose_keypoints_2d"] for p in entries]).reshape(-1, 25, 3)
            people[:, hidden] = 0
            assert guess_layout(people) == layout


def test_a_person_who_is_seldom_in_view_decides_the_layout(data, tmp_path):
    empty = save_json(tmp_path / "empty.json", {"people": []})
    paths = [empty] * 200
    paths[7], paths[0] = data / "pose2sim/cam03_json/cam03.0000.json", tmp_path / "lost.json"
    assert detect_layout(paths) == "BODY_25B"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"people": [', "not valid JSON"),
        ("[1]", "not OpenPose output"),
        ('{"people": [{}]}', "not OpenPose output"),
        ('{"people": [{"pose_keypoints_2d": [1, 2]}]}', "not OpenPose output"),
        (json.dumps({"people": [{"pose_keypoints_2d": numbered(15)}]}), "15 keypoints"),
        (json.dumps({"people": [{"pose_keypoints_2d": [0.5] * 75}]}), "--keypoint_scale"),
    ],
)
def test_a_bad_file_costs_only_its_frame(tmp_path, text, cause):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(UnreadableFrameError, match=f"bad.json.*{cause}"):
        read_openpose(tmp_path / "bad.json")


@pytest.mark.parametrize(
    "name", ["000012_keypoints.json", "cam2_000000000012_keypoints.json", "cam01.0012.JSON"]
)
def test_openpose_file_names_give_the_frame(tmp_path, name):
    (tmp_path / name).touch()
    assert dict(FrameFiles(tmp_path, (".json",))) == {12: tmp_path / name}
