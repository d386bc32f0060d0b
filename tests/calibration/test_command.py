import json
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest

from phspd.calibration.calibrate import calibrate
from phspd.calibration.footage import open_footage
from phspd.errors import PhspdError
from phspd.geometry.board import parse_board
from phspd.geometry.rig import Rig
from phspd.geometry.triangulation import triangulate
from phspd.simulation.rigs import studio_rig
from phspd.storage.images import read_image, write_image
from phspd.storage.rig_file import read_rig, write_rig
from tests.calibration.board_scene import CHARUCO, BoardTake, camera_at, pose_errors

REAL_BOARD = "charuco:4x5:0.054:0.0405:4X4_1000"
PAIR = [camera_at("caméra 1", -20), camera_at("cam2", 20)]


def write_video(path, images, fps):
    with av.open(path, "w") as container:
        stream = container.add_stream("ffv1", rate=fps, width=480, height=360, pix_fmt="gray")
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="gray")))
        container.mux(stream.encode())


def test_real_videos_reproject_held_out_frames_better_than_caliscope(data):
    take = open_footage(data / "charuco")
    held_out = range(2, 57, 5)
    rig = calibrate(take, parse_board(REAL_BOARD), frames=set(range(57)) - set(held_out)).rig
    caliscope = read_rig(data / "charuco" / "camera_array.toml")

    codes = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_1000)
    detector = cv2.aruco.CharucoDetector(cv2.aruco.CharucoBoard((4, 5), 0.054, 0.0405, codes))
    pixels = np.full((len(held_out), 12, 4, 2), np.nan)
    for column, camera in enumerate(take.rig.cameras):
        for row, frame in enumerate(held_out):
            corners, ids, _, _ = detector.detectBoard(~take.read(camera, frame))
            if ids is not None:
                pixels[row, ids.ravel(), column] = corners.reshape(-1, 2)

    def error(cameras):
        points = triangulate(cameras, pixels, np.isfinite(pixels[..., 0]) * 1.0)
        found = np.stack([camera.project(points)[0] for camera in cameras], axis=-2)
        return np.nanmean(np.linalg.norm(found - pixels, axis=-1))

    assert error(rig.cameras) < error(caliscope.cameras) < 1.5
    # caliscope's lenses come from other videos, in which the board covered each image.
    for camera in rig.cameras:
        assert camera.K[0, 0] == pytest.approx(caliscope[camera.name].K[0, 0], rel=0.03)


def test_real_videos_calibrate_with_caliscopes_lenses(cli, data, tmp_path):
    lenses, out = data / "charuco" / "camera_array.toml", tmp_path / "rig.json"
    options = "--board", REAL_BOARD, "--intrinsics", lenses, "--out", out
    result = cli("calibrate", data / "charuco", *options)
    assert result.code == 0, result.err
    assert "cam_1 seems to take its images" in result.out
    millimetres, degrees = pose_errors(read_rig(out), read_rig(lenses))
    assert millimetres < 15 and degrees < 1


def test_a_studio_recording_with_mosaic_infrared_and_depth(cli, tmp_path):
    def smaller(camera):
        K = camera.K * [[0.5], [0.5], [1]]
        return replace(camera, width=camera.width // 2, height=camera.height // 2, K=K)

    full = studio_rig("v1")
    cameras = smaller(full["polar"]), full["kinect1_depth"], full["kinect2_depth"]
    write_rig(tmp_path / "studio.json", Rig(cameras))
    board, take = "charuco:7x5:0.15:0.1125:4X4_50", tmp_path / "take"
    options = "--rig", tmp_path / "studio.json", "--frames", 45, "--board", board
    assert cli("simulate", "--out", take, *options).code == 0
    assert not read_rig(take).calibrated

    result = cli("calibrate", take, "--board", board, "--out", take / "rig.json", "--json")
    assert result.code == 0, result.err
    rig, truth = read_rig(take), read_rig(take / "true_rig.json")
    millimetres, degrees = pose_errors(rig, replace(truth, cameras=truth.cameras[::-1]))
    assert millimetres < 2 and degrees < 0.05
    for camera in truth.cameras:
        assert rig[camera.name].depth_bias == pytest.approx(camera.depth_bias, abs=0.002)
        assert rig[camera.name].position[1] == pytest.approx(camera.position[1], abs=0.005)
    assert json.loads(result.out) == json.loads((take / "rig.report.json").read_text())
    assert read_image(take / "rig.report.png").std() > 10


def test_folders_of_images_as_people_leave_them(cli, tmp_path):
    take, folder = BoardTake(PAIR, frames=20), tmp_path / "my day"
    for camera in PAIR:
        for frame in range(20):
            write_image(folder / camera.name / f"IMG_{frame + 1}.PNG", take.read(camera, frame))
        (folder / camera.name / ".DS_Store").write_bytes(b"\0")
    write_video(folder / "preview.avi", [take.read(PAIR[0], 0)], 10)
    write_rig(tmp_path / "rig.json", Rig((PAIR[0],)))  # yesterday's, with one camera fewer
    result = cli("calibrate", folder, "--board", CHARUCO, "--out", tmp_path / "calib.toml")
    assert result.code == 0, result.err
    assert pose_errors(read_rig(tmp_path / "calib.toml"), take.truth)[0] < 4


def test_videos_of_different_rates_are_paired_by_time(tmp_path):
    take = BoardTake(PAIR)
    write_video(tmp_path / "caméra 1.MKV", (take.read(PAIR[0], f) for f in range(20)), 10)
    write_video(tmp_path / "cam2.mkv", (take.read(PAIR[1], f / 2) for f in range(40)), 20)
    (tmp_path / "._cam2.mkv").write_bytes(b"\0")
    assert pose_errors(calibrate(open_footage(tmp_path), CHARUCO).rig, take.truth)[0] < 4


def test_caliscopes_table_tells_which_frames_a_video_dropped(tmp_path):
    images = [np.full((360, 480), level, np.uint8) for level in (10, 20, 30)]
    write_video(tmp_path / "cam_0.avi", images, 10)
    write_video(tmp_path / "cam_1.avi", images[::2], 10)
    rows = ["7,0,1.0", "7,1,1.01", "8,0,1.1", "9,1,1.21", "9,0,1.2"]
    (tmp_path / "timestamps.csv").write_text("\r\n".join(["sync_index,cam_id,frame_time", *rows]))
    take = open_footage(tmp_path)
    assert take.timestamps(take.rig["cam_1"]) == {0: 1.01, 2: 1.21}
    assert [take.read(take.rig["cam_1"], frame).max() for frame in (2, 0, 0)] == [30, 10, 10]


def test_a_damaged_video_is_named(tmp_path):
    (tmp_path / "a.mp4").write_bytes(b"not a video" * 100)
    with pytest.raises(PhspdError, match=r"a\.mp4 is damaged"):
        open_footage(tmp_path)


@pytest.mark.parametrize(("out", "cause"), [("rig.json", "found the board"), ("a.avi", "format")])
def test_a_refusal_writes_nothing(cli, tmp_path, out, cause):
    write_video(tmp_path / "a.avi", [np.zeros((360, 480), np.uint8)] * 2, 10)
    before = (tmp_path / "a.avi").read_bytes()
    result = cli("calibrate", tmp_path, "--board", CHARUCO, "--out", tmp_path / out)
    assert result.code == 1 and cause in result.err
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
