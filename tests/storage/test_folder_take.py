import shutil
from pathlib import Path

import numpy as np
import pytest

from phspd.errors import PhspdError, UnreadableFrameError
from phspd.storage.finding import find_takes
from phspd.storage.folder_writer import FolderTakeWriter
from phspd.storage.opening import open_take
from tests.storage.takes import rig_content, save_image, save_json, save_take

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def path(tmp_path):
    return save_take(tmp_path / "jour 1" / "prise é")


def depth_x(take):
    return take.rig["k_depth"].T_camera_world[0, 3]


def test_images_come_in_metres_and_rgb(path):
    take = open_take(path)
    assert (take.name, take.frames.tolist()) == ("prise é", [0, 1, 2])
    np.testing.assert_allclose(take.depth(take.rig["k_depth"], 2), 0.501)
    assert take.read(take.rig["k_color"], 0)[0, 0].tolist() == [255, 0, 0]
    assert open_take(path, devices=["polar"]).rig.devices == ("polar",)


def test_untidy_folders_read_as_tidy_ones(path):
    folder = (path / "k_depth").rename(path / "K_Depth")
    (folder / "000001.png").rename(folder / "1.PNG")
    (folder / "000002.png").rename(folder / "10.png")
    for stray in (".DS_Store", "._000000.png", "Thumbs.db", "000000 copy 2.png", "000000 (1).png"):
        (folder / stray).write_bytes(b"stray")
    (folder / "Screenshot 7.png").touch()
    take = open_take(path)
    camera = take.rig["k_depth"]
    assert take.frames_of(camera).tolist() == [0, 1, 10]
    assert [take.read(camera, frame)[0, 0] for frame in (0, 1, 10)] == [1000, 1001, 1002]


def test_ambiguous_numbering_is_refused(path):
    shutil.copy(path / "k_color/000001.png", path / "k_color/1.jpg")
    with pytest.raises(PhspdError, match=r"two files for frame 1: 000001\.png and 1\.jpg"):
        open_take(path)
    shutil.rmtree(path / "k_color")
    for name in ("left_0", "left_1", "right_0", "right_1"):
        save_image(path / f"k_color/{name}.png", np.zeros((24, 32), np.uint8))
    with pytest.raises(PhspdError, match="two series"):
        open_take(path)


@pytest.mark.parametrize(
    ("name", "image", "cause"),
    [
        ("k_depth", np.zeros((12, 16), np.uint16), "is 16x12, but k_depth takes 32x24"),
        ("k_depth", np.zeros((24, 32), np.uint8), "8-bit"),
        ("k_depth", np.full((24, 32, 3), (1, 2, 3), np.uint16), "in colour"),
        ("polar", np.zeros((24, 32), np.uint8), "takes 64x48"),
    ],
)
def test_a_wrong_image_is_named_and_costs_one_frame(path, name, image, cause):
    save_image(path / name / "000001.png", image)
    take = open_take(path)
    with pytest.raises(UnreadableFrameError, match=rf"000001\.png.*{cause}"):
        take.read(take.rig[name], 1)
    with pytest.raises(UnreadableFrameError, match="frame 7"):
        take.read(take.rig[name], 7)
    assert take.read(take.rig[name], 2).shape == take.rig[name].image_shape


def test_a_label_holds_at_the_polarization_time_else_at_the_depth_time(path):
    take = open_take(path)
    np.testing.assert_allclose(take.label_times(take.frames), [0, 0.1, 0.2])
    (path / "polar/timestamps.csv").write_text("frame,time\n0,50.02\n")
    (path / "k_depth/timestamps.csv").write_text("frame,time\n0,50.0\n1,50.11\n")
    take = open_take(path)
    np.testing.assert_allclose(take.label_times(take.frames), [50.02, 50.11, 50.21])
    np.testing.assert_allclose(take.label_times(take.frames[2:]), [50.21])
    np.testing.assert_allclose(
        take.view_times(take.rig["k_depth"], take.frames), [50, 50.11, 50.21]
    )


def test_choosing_devices_does_not_move_the_labels_instant(path):
    (path / "polar/timestamps.csv").write_text("frame,time\n0,50.02\n")
    (path / "k_depth/timestamps.csv").write_text("frame,time\n0,50.0\n")
    assert open_take(path, devices=["k"]).label_times(np.array([0])).tolist() == [50.02]


def test_a_camera_on_its_own_clock_is_refused(path):
    (path / "polar/timestamps.csv").write_text("frame,time\n0,50.0\n")
    (path / "k_depth/timestamps.csv").write_text("frame,time\n0,0.0\n")
    take = open_take(path)
    with pytest.raises(PhspdError, match=r"k_depth are 50\.0 s .* one clock"):
        take.view_times(take.rig["k_depth"], take.frames)


@pytest.mark.parametrize(
    ("times", "cause"),
    [((0, 100, 200), "in seconds"), ((0, 0.2, 0.1), "backwards at frame 2"), ((1, 1, 1), "same")],
)
def test_impossible_times_are_refused(path, times, cause):
    rows = "".join(f"{frame},{time}\n" for frame, time in enumerate(times))
    (path / "polar/timestamps.csv").write_text("frame,time\n" + rows)
    with pytest.raises(PhspdError, match=cause):
        open_take(path).label_times(np.arange(3))


def test_rig_option_overrides_even_a_broken_rig(path, tmp_path):
    given = save_json(tmp_path / "new.json", rig_content(x=0.7) | {"fps": 30})
    take = open_take(path, rig=given)
    assert (depth_x(take), take.rig.fps) == (0.7, 10)
    save_json(path / "rig.json", rig_content(x=1000))
    assert depth_x(open_take(path, rig=given)) == 0.7


@pytest.mark.parametrize("own_rig", [True, False])
def test_a_rig_for_other_cameras_is_refused(tmp_path, own_rig):
    content = rig_content()
    for camera in content["cameras"]:
        camera["name"] += "2"
        camera["device"] += "2"
    with pytest.raises(PhspdError, match=r"calibrates k_depth2.*but the take has"):
        open_take(
            save_take(tmp_path / "t", rig=own_rig), rig=save_json(tmp_path / "r.json", content)
        )


@pytest.mark.parametrize("own_rig", [None, rig_content(x=0) | {"calibrated": False}])
def test_a_take_with_no_calibration_uses_the_nearest_above(path, tmp_path, own_rig, monkeypatch):
    (path / "rig.json").unlink()
    if own_rig:
        save_json(path / "rig.json", own_rig)
    take = open_take(path)
    assert {(c.kind, c.device, c.width) for c in take.rig.cameras} == {
        ("depth", "k", 32),
        ("color", "k", 32),
        ("polarization", "polar", 32),
    }
    with pytest.raises(PhspdError, match="no calibration"):
        take.require_calibration()
    save_json(tmp_path / "rig.json", rig_content(x=0.3))
    assert depth_x(open_take(path)) == 0.3
    save_json(path.parent / "rig.json", rig_content(x=0.6))
    monkeypatch.chdir(path)
    assert depth_x(open_take(".")) == 0.6
    assert open_take(".").rig["k_depth"].depth_unit == 0.0005


def test_takes_are_found_among_other_folders(path, tmp_path):
    save_json(tmp_path / "day2/rig.json", rig_content())
    save_take(tmp_path / "day2/a", rig=False)
    save_take(tmp_path / "day2/broken").joinpath("rig.json").write_text("{")
    save_image(tmp_path / "day2/photos/IMG_0001.jpg", np.zeros((8, 8), np.uint8))
    save_json(tmp_path / "labels/rig.json", rig_content())
    save_image(tmp_path / "labels/pictures/000000.jpg", np.zeros((8, 8), np.uint8))
    save_take(tmp_path / ".trash/old")
    keys = [found.key for found in find_takes(tmp_path)]
    assert keys == ["day2/a", "day2/broken", "jour 1/prise é"]
    assert [found.key for found in find_takes(path)] == ["prise é"]
    assert open_take(tmp_path, "day2/a").path == tmp_path / "day2/a"
    with pytest.raises(PhspdError, match=r"holds 3 takes.*--take"):
        open_take(tmp_path)
    with pytest.raises(PhspdError, match="not a take"):
        open_take(tmp_path / "labels")


def test_metadata_is_read_as_people_write_it(path):
    save_json(path / "take.json", {"Subject": 7, "status": "Aborted ", "notes": "=1+1"})
    assert open_take(path).metadata == {"subject": "7", "status": "aborted", "notes": "=1+1"}
    save_json(path / "take.json", {"status": "abortd"})
    with pytest.raises(PhspdError, match="Use one of: complete"):
        open_take(path)


def test_the_writer_copies_a_take_and_never_overwrites_one(path, tmp_path):
    take = open_take(path)
    people = np.full((1, 28, 3), (5, 6, 0.5))
    with FolderTakeWriter(tmp_path / "copy", take.rig, {"subject": "s1"}, True) as writer:
        for camera in take.rig.cameras:
            writer.write(camera, 4, take.read(camera, 1), time=1.7e9 + 0.000125)
        writer.write_keypoints(take.rig["k_color"], 4, people)
        assert open_take(tmp_path / "copy").metadata["status"] == "aborted"
    copy = open_take(tmp_path / "copy")
    assert copy.metadata == {"subject": "s1", "status": "complete"}
    for camera in take.rig.cameras:
        np.testing.assert_array_equal(copy.read(camera, 4), take.read(camera, 1))
        assert copy.timestamps(camera) == {4: 1.7e9 + 0.000125}
    np.testing.assert_array_equal(copy.keypoints(take.rig["k_color"], 4)[:, :25], people[:, :25])
    assert len(copy.keypoints(take.rig["k_color"], 5)) == 0
    with pytest.raises(PhspdError, match="never overwritten"):
        FolderTakeWriter(path, take.rig)


def test_only_the_same_unfinished_take_is_resumed(path, tmp_path):
    take, out = open_take(path), tmp_path / "copy"
    camera = take.rig["k_depth"]
    FolderTakeWriter(out, take.rig, {"seeds": (1, 2)}).write(camera, 0, take.read(camera, 0))
    with pytest.raises(PhspdError, match="never overwritten"):
        FolderTakeWriter(out, take.rig, {"seeds": (1, 3)}, resume=True)
    with FolderTakeWriter(out, take.rig, {"seeds": (1, 2)}, resume=True) as writer:
        assert [writer.has(camera, frame) for frame in (0, 1)] == [True, False]
    with pytest.raises(PhspdError, match="never overwritten"):
        FolderTakeWriter(out, take.rig, {"seeds": (1, 2)}, resume=True)


def test_a_take_of_format_1_still_opens():
    take = open_take(STORED / "folder_take_v1")
    camera = take.rig["k_depth"]
    assert take.metadata == {"subject": "s01", "status": "complete"}
    assert take.timestamps(camera) == {0: 12.5}
    np.testing.assert_allclose(take.depth(camera, 0), 0.5)
