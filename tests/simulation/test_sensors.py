from dataclasses import replace

import cv2
import numpy as np
import pytest

from phspd.body.skeleton import KEYPOINT_NAMES, mirrored_order
from phspd.geometry.camera import transform_points
from phspd.geometry.raster import Window
from phspd.polarization.mosaic import split_mosaic
from phspd.simulation.clocks import schedule
from phspd.simulation.depth_sensor import AZURE_KINECT, KINECT_V2, depth_sensor_of
from phspd.simulation.detector import detect_people, hidden_keypoints
from phspd.simulation.events import cross_thresholds
from phspd.simulation.props import picture_board
from phspd.simulation.rigs import studio_rig
from phspd.simulation.settings import StudioSettings
from phspd.simulation.studio import Studio
from phspd.storage.rig_file import read_rig
from tests.simulation.small_rigs import small_rig

V2 = studio_rig("v2")
KINECT, AZURE = V2["kinect1_depth"], V2["azure1_depth"]
MIDDLE = Window(240, 60, 24, 280)


@pytest.fixture(scope="module")
def studio():
    return Studio(StudioSettings(small_rig("v2"), seed=3, action="waving", bystander=True))


def wall(z, degrees=0):
    """Depth in a narrow strip of a plane that is turned about the image's vertical."""
    x = (np.arange(MIDDLE.width) + MIDDLE.left - KINECT.K[0, 2]) / KINECT.K[0, 0]
    return np.tile(z / (1 - x * np.tan(np.radians(degrees))), (MIDDLE.height, 1))


def read(clean, sensor=KINECT_V2, camera=KINECT, **options):
    return sensor.measure(clean, camera, np.random.default_rng(0), MIDDLE, **options)


@pytest.mark.parametrize(
    ("sensor", "z", "degrees", "published_mm"),
    [
        (KINECT_V2, 1, 0, 1.3),
        (KINECT_V2, 3, 0, 2.7),
        (KINECT_V2, 3, 60, 4.8),
        (AZURE_KINECT, 3, 0, 3),
    ],
)
def test_depth_is_somewhat_noisier_than_published(sensor, z, degrees, published_mm):
    clean = wall(z, degrees)
    error = (read(clean, sensor) - clean)[:, 1:-1]
    assert published_mm < 1000 * error[error > -0.5].std() < 1.7 * published_mm


def test_grazing_dark_near_and_far_surfaces_give_no_reading():
    assert (read(wall(3)) == 0).mean() < 0.01
    assert (read(wall(3, 83)) == 0).mean() > 0.8
    assert (read(wall(3), reflectance=np.full(wall(3).shape, 0.02)) == 0).mean() > 0.4
    assert not any(read(wall(z)).any() for z in (0, 0.3, 9))


def test_an_edge_has_holes_and_flying_pixels_and_the_rest_has_none():
    clean = wall(2)
    clean[:, 12:] = 3
    measured = read(clean)
    flying = (measured > 2.05) & (measured < 2.95)
    assert flying[:, 11:13].mean() > 0.1 and (measured[:, 11:13] == 0).mean() > 0.2
    assert not np.delete(flying, [11, 12], axis=1).any()


def test_units_differ_in_bias_and_add_the_rigs_own():
    units = [KINECT_V2.unit(np.random.default_rng(seed)) for seed in range(40)]
    assert 0.004 < np.std([np.median(read(wall(2), unit)) for unit in units]) < 0.008
    shift = read(wall(2), camera=replace(KINECT, depth_bias=0.024)) - read(wall(2))
    assert np.median(shift) == pytest.approx(0.024, abs=1e-5)


def test_an_azure_kinect_lights_a_hexagon():
    assert depth_sensor_of(KINECT) is KINECT_V2
    seen = depth_sensor_of(AZURE).measure(np.full((576, 640), 2), AZURE, np.random.default_rng(0))
    assert not seen[:40, :40].any() and 0.7 < (seen > 0).mean() < 0.85


def test_v1_is_phspds_own_layout(data):
    released, built = read_rig(data / "phspd-v1" / "CamParams0906.pkl"), studio_rig("v1")
    for kind in ("depth", "color", "polarization"):
        for theirs, ours in zip(released.of_kind(kind), built.of_kind(kind), strict=True):
            T_camera_polar = ours.T_camera_world @ built["polar"].T_world_camera
            np.testing.assert_allclose(T_camera_polar, theirs.T_camera_world, atol=0.001)
            np.testing.assert_allclose(ours.K, theirs.K, atol=0.001)


@pytest.mark.parametrize("name", ["v1", "v2"])
def test_every_camera_sees_a_tall_person_whole(name):
    for camera in studio_rig(name).cameras:
        assert camera.contains(camera.project(np.array([[0, 0, 0], [0, 2.1, 0]]))[0]).all()


def test_clocks_lag_drift_and_drop_and_azure_kinects_share_one():
    exposures = schedule(V2, 4000, StudioSettings(seed=1))
    lag = {device: np.arange(4000) / 15 - e.true_times for device, e in exposures.items()}
    assert not lag["polar"].any() and exposures["polar"].delivered.all()
    assert all(values.min() >= 0 and values.max() < 0.039 for values in lag.values())
    np.testing.assert_allclose(lag["azure3"] - lag["azure1"], 320e-6)
    assert np.ptp(lag["kinect1"] - lag["kinect2"]) > 0.005
    assert 5 < (~exposures["kinect1"].delivered).sum() < 40


@pytest.mark.parametrize("fps", [15, 30, 240])
def test_a_devices_timestamps_always_rise(fps):
    for e in schedule(replace(V2, fps=fps), 20_000, StudioSettings()).values():
        assert (np.diff(e.recorded_times[e.delivered]) > 0).all()


def test_the_detector_errs_like_a_real_one_and_more_on_what_is_hidden(studio):
    camera, twins = V2["kinect2_color"], list(mirrored_order(KEYPOINT_NAMES[:25]))
    keypoints = studio.scene.keypoints(0.5)[:1]
    pixels, depth = camera.project(keypoints[0, :25])
    medians, misses = [], []
    for hidden in (False, True):
        flags = np.full((1, 25), hidden)
        people = [
            detect_people(camera, t / 5, keypoints, flags, studio.settings) for t in range(200)
        ]
        found = np.concatenate(people)
        error = np.linalg.norm(found[..., :2] - pixels, axis=-1)
        medians.append(np.median((error * depth / camera.K[0, 0])[found[..., 2] > 0]))
        misses.append((found[..., 2] == 0).mean())
    assert 0.02 < medians[0] < 0.035 and medians[1] > 1.5 * medians[0]
    assert 0.01 < misses[0] < 0.05 and misses[1] > 0.2
    legs = [KEYPOINT_NAMES.index(f"{s}_{p}") for s in ("left", "right") for p in ("knee", "ankle")]
    crossed = np.linalg.norm(found[..., :2] - pixels[twins], axis=-1)
    swapped = np.median((crossed - error)[:, legs], axis=1) < -20
    assert 0.01 < swapped.mean() < 0.3


def test_the_nose_is_hidden_from_behind_only(studio):
    keypoints = studio.scene.keypoints(0.0)
    for name, expected in (("azure1_depth", False), ("azure2_depth", True)):
        camera = studio.true_rig[name]
        depth = studio.scene.view(camera, 0.0).depth
        assert hidden_keypoints(camera, depth, keypoints)[0, 0] == expected


def test_events_fall_where_a_ramp_crosses_each_threshold():
    before, after = np.zeros((1, 3)), np.array([[1.0, 0.1, -0.5]])
    fired_at = np.array([[-0.1, 0, 0]])
    _, x, share, on = cross_thresholds(before, after, fired_at, np.full((1, 3), 0.4))
    assert x.tolist() == [0, 0, 2] and on.tolist() == [True, True, False]
    np.testing.assert_allclose(share, [0.3, 0.7, 0.8])
    np.testing.assert_allclose(fired_at, [[0.7, 0, -0.4]])


def test_summed_events_give_the_change_in_log_brightness(studio):
    camera = studio.true_rig["event"]
    events = np.concatenate(list(studio.events("event", 0.4, 0.6)))
    assert (np.diff(events["t"]) >= 0).all()
    summed = np.zeros((camera.height, camera.width))
    np.add.at(summed, (events["y"], events["x"]), np.where(events["on"], 1, -1))
    first, last = (studio.scene.view(camera, t).light.mean(axis=-1) for t in (0.4, 0.6))
    change = np.log(last / first)
    moved = np.abs(change) > 0.3
    assert moved.sum() > 30 and np.corrcoef(summed[moved], change[moved])[0, 1] > 0.85


def test_a_views_normals_and_mask_agree_with_its_depth(studio):
    camera = V2["kinect1_depth"]
    view = studio.scene.view(camera, 0.3)
    points = camera.pixel_rays * view.depth[..., None]
    normals = np.cross(np.gradient(points, axis=0), np.gradient(points, axis=1))
    cosine = (normals * view.normals).sum(-1) / np.linalg.norm(normals, axis=-1)
    assert np.median(cosine[view.subject]) > 0.97 and np.median(cosine[~view.subject]) > 0.999
    subject = transform_points(camera.T_world_camera, points[view.subject])
    pelvis = studio.scene.actors[0].at(0.3).joints[0, 0]
    assert np.linalg.norm((subject - pelvis)[:, ::2], axis=1).max() < 0.9
    assert ((view.material < 4) & ~view.subject).any()  # the bystander


def test_paper_polarization_shows_the_person_alone(studio):
    paper = Studio(replace(studio.settings, polarization="paper", bystander=False))
    subject = paper.scene.view(paper.true_rig["polar"], 0.2).subject
    channels = split_mosaic(paper.capture("polar", 0.2))
    assert channels[:, subject].mean() > 10 and not channels[:, ~subject].any()


def test_a_board_is_found_where_it_was_put():
    studio = Studio(StudioSettings(sensors=("infrared",)), empty=True)
    squares = np.pad(np.indices((5, 6)).sum(axis=0) % 2, 1, constant_values=1)
    picture = np.kron(squares, np.full((60, 60), 255)).astype(np.uint8)
    camera = studio.true_rig["kinect1_infrared"]
    T_camera_board = np.eye(4)
    T_camera_board[:3] = np.column_stack([cv2.Rodrigues((0.2, 0.3, 0.1))[0], (-0.4, -0.4, 1.3)])
    T_world_board = camera.T_world_camera @ T_camera_board
    image = studio.capture(camera.name, 0, [picture_board(picture, 0.8, 0.7).moved(T_world_board)])
    _, found = cv2.findChessboardCornersSB((image // 128).clip(0, 255).astype(np.uint8), (5, 4))
    corners = np.array([(x, y, 0) for y in range(2, 6) for x in range(2, 7)]) * 0.1
    expected = camera.project(transform_points(T_world_board, corners))[0]
    stop = (cv2.TERM_CRITERIA_COUNT, 30, 0)
    found = cv2.cornerSubPix(image.astype(np.float32), found, (5, 5), (-1, -1), stop).reshape(-1, 2)
    assert np.linalg.norm(found[:, None] - expected, axis=-1).min(axis=0).max() < 0.2
    np.testing.assert_allclose(found.mean(axis=0), expected.mean(axis=0), atol=0.05)
