from dataclasses import replace

import numpy as np
import pytest

from phspd.calibration import model
from phspd.calibration.calibrate import calibrate
from phspd.calibration.sightings import choose_frames
from phspd.errors import PhspdError, UnreadableFrameError
from phspd.geometry.board import parse_board
from phspd.geometry.rig import Rig
from phspd.geometry.rigid import vector_to_transform
from phspd.storage.rig_file import write_rig
from tests.calibration.board_scene import CHARUCO, BoardTake, camera_at, pose_errors, waving

TRIO = [camera_at("left", -25), camera_at("middle", 0, height=1.6), camera_at("right", 25)]
CHESSBOARD = parse_board("chessboard:7x5:0.085")


def kinect(infrared=True):
    depth = replace(camera_at("k_depth", -20, "depth", "k"), depth_bias=0.012)
    beside = vector_to_transform(np.array([0.004, -0.003, 0.002, -0.052, 0, 0]))
    color = replace(camera_at("k_color", -20, device="k"), width=500)
    cameras = [replace(color, T_camera_world=beside @ depth.T_camera_world), depth]
    return cameras + [camera_at("k_infrared", -20, "infrared", "k")] * infrared


def turning(time):
    return waving(time, heading=np.interp(time, [0, 4], [-1.3, 1.3]))


def test_lenses_and_poses_are_found_from_the_board_alone():
    take = BoardTake(TRIO, lenses=False)
    result = calibrate(take, CHARUCO)
    millimetres, degrees = pose_errors(result.rig, take.truth)
    assert millimetres < 2 and degrees < 0.15
    assert result.rig.calibrated
    for camera, report in zip(result.rig.cameras, result.report.cameras, strict=True):
        np.testing.assert_allclose(camera.K, TRIO[0].K, atol=1)
        assert abs(camera.K[0, 0] - 420) < 5 * report.focal_sigma_px
        assert report.error_px < 0.1 and 0.1 < report.coverage < 0.5


def test_playing_a_recording_three_times_makes_it_no_more_certain():
    once, looped = (
        calibrate(
            BoardTake(TRIO, frames=n, path=lambda t: waving(round(10 * t) % 12 / 10)), CHARUCO
        )
        for n in (12, 36)
    )
    for first, second in zip(once.report.cameras, looped.report.cameras, strict=True):
        assert second.views == first.views == 12
        assert second.position_sigma_mm == pytest.approx(first.position_sigma_mm, rel=0.02)
    assert "72 images of left, middle, right were exact copies" in looped.report.notes[-1]


def test_cameras_that_share_no_view_are_chained():
    take = BoardTake([camera_at(f"at{a}", a) for a in (-85, 85, 0)], frames=40, path=turning)
    result = calibrate(take, CHARUCO)
    assert len(result.corners["at-85"]) + len(result.corners["at85"]) <= 40
    millimetres, degrees = pose_errors(result.rig, take.truth)
    assert millimetres < 2 and degrees < 0.1


@pytest.mark.parametrize("grid", ["7x5", "5x5"])
def test_a_chessboard_is_the_same_way_round_for_a_camera_that_is_upside_down(grid):
    board, half_turn = parse_board(f"chessboard:{grid}:0.085"), np.diag([-1, -1, 1, 1])
    cameras = [*TRIO[:2], replace(TRIO[2], T_camera_world=half_turn @ TRIO[2].T_camera_world)]
    take = BoardTake(cameras, board, frames=12)
    millimetres, degrees = pose_errors(calibrate(take, board).rig, take.truth)
    assert millimetres < 2 and degrees < 0.1


def test_a_camera_that_runs_late_is_placed_rightly_and_its_lag_is_reported():
    take = BoardTake(TRIO, lags={"right": 0.04})
    result = calibrate(take, CHARUCO)
    millimetres, degrees = pose_errors(result.rig, take.truth)
    assert millimetres < 2 and degrees < 0.1
    assert result.report.cameras[2].lag_ms == pytest.approx(40, abs=2)
    with pytest.raises(PhspdError, match="pose of right is uncertain"):
        calibrate(take, CHARUCO, fit_lags=False)


@pytest.mark.parametrize(("infrared", "limit_mm"), [(True, 1), (False, 8)])
def test_depth_gives_its_bias_and_the_floor(infrared, limit_mm):
    take = BoardTake([TRIO[2], *kinect(infrared)])
    result = calibrate(take, CHARUCO)
    assert pose_errors(result.rig, take.truth)[0] < limit_mm
    assert result.rig["k_depth"].depth_bias == pytest.approx(0.012, abs=limit_mm / 1000)
    assert result.report.floor_found
    for camera in take.truth.cameras:
        assert result.rig[camera.name].position[1] == pytest.approx(camera.position[1], abs=0.01)


def test_given_lenses_are_held_and_their_poses_are_ignored(tmp_path):
    nonsense = np.diag([2.0, 2, 2, 1])
    write_rig(tmp_path / "l.json", Rig(tuple(replace(c, T_camera_world=nonsense) for c in TRIO)))
    take = BoardTake(TRIO, lenses=False, frames=6)
    rig = calibrate(take, CHARUCO, intrinsics=tmp_path / "l.json").rig
    assert all(np.array_equal(camera.K, TRIO[0].K) for camera in rig.cameras)
    assert pose_errors(rig, take.truth)[0] < 1


def test_a_wrong_lens_is_refused_if_given_and_replaced_if_the_devices(tmp_path):
    take = BoardTake(TRIO)
    zoomed = replace(take.rig["right"], K=TRIO[2].K * [1.1, 1.1, 1])
    take.rig = replace(take.rig, cameras=(*take.rig.cameras[:2], zoomed))
    result = calibrate(take, CHARUCO)
    assert result.rig["right"].K[0, 0] == pytest.approx(420, rel=0.01)
    assert "lens given for right" in result.report.notes[0]
    write_rig(tmp_path / "l.json", take.rig)
    with pytest.raises(PhspdError, match="lens given for right"):
        calibrate(take, CHARUCO, intrinsics=tmp_path / "l.json")


def test_damaged_images_are_passed_over_and_counted():
    class Damaged(BoardTake):
        def read(self, camera, frame):
            if frame == 3:
                raise UnreadableFrameError("3.png is damaged.")
            return super().read(camera, frame)

    notes = calibrate(Damaged(TRIO[:2], frames=8), CHARUCO).report.notes
    assert notes == ("2 images were passed over. The first: 3.png is damaged.",)


def knocked(camera, frame):
    knock = vector_to_transform(np.array([0, 0.01, 0, 0, 0, 0]) * (frame >= 15))
    moved = replace(camera, T_camera_world=knock @ camera.T_camera_world)
    return moved if camera.name == "middle" else camera


def sliding(time):
    T = waving(time)
    T[:3, :3] = waving(0)[:3, :3]
    return T


def jumping(time):
    return waving(time, heading=-1.4 if time < 0.55 else 1.4)


REFUSALS = {
    "behind found the board in 0 of 6 frames.*record the board facing": lambda: BoardTake(
        [*TRIO[:2], camera_at("behind", 180)], frames=6
    ),
    "Cannot place (east|west).*hold the board": lambda: BoardTake(
        [camera_at("west", -80), camera_at("east", 80)], frames=12, path=jumping
    ),
    "lens of left cannot be found.*tilted": lambda: BoardTake(
        TRIO[:2], frames=10, path=sliding, lenses=False
    ),
    "middle disagrees.*frame 15": lambda: BoardTake(TRIO, moved=knocked),
    "right is out of step": lambda: BoardTake(TRIO, lags={"right": 0.5}),
    "fits right|right is out of step": lambda: BoardTake(TRIO, lags={"right": 7.0}),
    "which way round middle": lambda: BoardTake(TRIO[:2], CHESSBOARD, 5, lambda t: waving(t / 200)),
    "left has 1 different images of the board and 4 exact copies": lambda: BoardTake(
        TRIO[:2], frames=5, path=lambda _: waving(0)
    ),
    "k_depth cannot see the board's print": lambda: BoardTake(
        kinect(False), frames=8, lenses=False
    ),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_what_the_data_cannot_support_is_refused(message):
    take = REFUSALS[message]()
    with pytest.raises(PhspdError, match=message):
        calibrate(take, take.board)


def test_depth_notices_a_board_that_was_not_printed_at_its_size():
    claimed = replace(CHARUCO, square=0.124, marker=0.093)
    with pytest.raises(PhspdError, match=r"k_depth, the board's squares are about 0\.12[01]? m"):
        calibrate(BoardTake(kinect(), frames=30), claimed)


@pytest.mark.parametrize(
    ("board", "claimed"),
    [
        (CHARUCO, replace(CHARUCO, columns=4, rows=5)),
        (CHARUCO, replace(CHARUCO, dictionary="6X6_250")),
        (CHESSBOARD, replace(CHESSBOARD, columns=6, rows=4)),
    ],
)
def test_a_slip_in_describing_the_board_is_named(board, claimed):
    with pytest.raises(PhspdError, match="--board " + str(board).removesuffix("50")):
        calibrate(BoardTake(TRIO[:1], board, frames=4), claimed)


def test_mirrored_images_are_named():
    class Mirrored(BoardTake):
        def read(self, camera, frame):
            return super().read(camera, frame)[:, ::-1].copy()

    with pytest.raises(PhspdError, match=r"left found the board in 0.*mirrored"):
        calibrate(Mirrored(TRIO[:1], frames=4), CHARUCO)


def test_a_long_take_is_sampled_throughout_in_short_runs():
    frames = choose_frames(BoardTake(TRIO, frames=5000), most=100)
    assert len(frames) == 100 and frames[0] == 0 and frames[-1] == 4999
    assert (np.diff(frames.reshape(-1, 4)) == 1).all()


def test_jacobians_match_finite_differences():
    rng, times = np.random.default_rng(0), np.arange(4) / 10
    camera = replace(TRIO[0], distortion=np.array([0.3, -0.1, 0.002, -0.001, 0.02, 0.2, 0.01, 0]))
    poses = np.array([waving(time) for time in times])
    estimate = model.Estimate.at_rest(CHARUCO, (camera,), times, poses).with_motion(np.arange(4))
    where = np.zeros(4, int), np.arange(4), np.zeros(4)
    corners = model.CornerViews(*where, np.zeros((4, 12, 2)))
    depth = model.DepthViews(
        *where, rng.normal([0, 0, 1], [0.1, 0.1, 0], (4, 4, 3)), np.ones((4, 4))
    )
    for views, errors, jacobian in [
        (corners, model.corner_errors, model.corner_jacobian),
        (depth, model.depth_errors, model.depth_jacobian),
    ]:
        slopes = jacobian(estimate, views)
        for term, step in enumerate(1e-7 * np.eye(model.BOARD_POSE.stop)):
            moved = estimate.stepped(
                step[None, : model.CAMERA_TERMS], step[model.SHAPE], step[None, model.BOARD_POSE]
            )
            numeric = (errors(moved, views) - errors(estimate, views)) / 1e-7
            np.testing.assert_allclose(slopes[..., term], numeric, atol=1e-3, rtol=1e-4)
