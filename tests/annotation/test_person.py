import cv2
import numpy as np
import pytest

from phspd.annotation.evidence.floor import Floor
from phspd.annotation.evidence.person import find_person
from phspd.annotation.keypoints.files import FileKeypoints
from phspd.geometry.camera import thinned
from phspd.simulation.props import box, seat
from phspd.storage.opening import open_take
from tests.annotation.staging import FLOOR, WALLS, depth_of, figure, index_of, ring

LEVEL = Floor(np.array([0.0, 1, 0]), 0.0)
RIGHT_ARM = index_of("right_elbow", "right_wrist", "right_hand")
LEFT_LEG = index_of("left_knee", "left_ankle", "left_heel", "left_big_toe", "left_small_toe")


def score(person, others=(), keypoints=None, floor=LEVEL, name="k0_depth"):
    """The share of the person that is found, and the share of what is found that is not them."""
    camera = ring()[name]
    depth = depth_of(camera, [FLOOR, *WALLS, *others, person.mesh])
    truth = depth_of(camera, [person.mesh]) == np.where(depth > 0, depth, -1)
    found = find_person(camera, depth, person.keypoints if keypoints is None else keypoints, floor)
    mask = np.zeros_like(truth)
    mask[found.rows, found.columns] = True
    inner = cv2.erode(truth.view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    return mask[inner].mean(), 1 - truth[mask].mean()


@pytest.mark.parametrize("name", ["k0_depth", "k1_depth", "k2_depth"])
@pytest.mark.parametrize("posture", ["standing", "lying"])
def test_the_person_is_cut_from_the_room(posture, name):
    furniture = [box((0.6, 1.2, 0.6), (1.1, 0, -0.6), 0.5), figure(x=-0.9, z=-0.7).mesh]
    found, foreign = score(figure(posture), furniture, name=name)
    assert found > 0.95
    assert foreign == 0


@pytest.mark.parametrize("limb", [RIGHT_ARM, LEFT_LEG])
@pytest.mark.parametrize("mistake", ["missing", "on the torso", "in the air"])
def test_a_limb_is_kept_whatever_its_keypoints_say(limb, mistake):
    keypoints = figure().keypoints.copy()
    places = {"missing": np.nan, "on the torso": figure().joints[6], "in the air": (0, 1.1, -0.5)}
    keypoints[limb] = places[mistake]
    found, foreign = score(figure(), keypoints=keypoints)
    assert found > 0.99
    assert foreign == 0


def test_a_table_under_the_hand_is_left_out():
    x, y, z = figure().keypoints[index_of("left_hand")[0]]
    table = box((1.0, y - 0.03, 0.8), (x + 0.45, 0, z), 0.5)
    keypoints = figure().keypoints.copy()
    keypoints[index_of("left_hip", "mid_hip", "right_knee")] = np.nan
    for given in (figure().keypoints, keypoints):
        found, foreign = score(figure(), [table], given)
        assert found > 0.98
        assert foreign < 0.1


@pytest.mark.parametrize("backrest", [False, True])
def test_a_seat_is_left_out(backrest):
    person = figure("sitting")
    x, y, z = person.keypoints[index_of("mid_hip")[0]]
    found, foreign = score(
        person, [seat(y - 0.1, 0.5, backrest).placed((x, 0, z))], name="k1_depth"
    )
    assert found > 0.98
    assert foreign < 0.04


def test_a_bystander_who_touches_is_left_out():
    found, foreign = score(figure(), [figure(x=0.62, z=0.05).mesh])
    assert found > 0.98
    assert foreign < 0.12


def test_an_unknown_floor_is_not_flooded():
    found, foreign = score(figure(), floor=None)
    assert found > 0.99
    assert foreign < 0.1


def test_flying_pixels_are_dropped_and_points_are_in_the_world():
    camera, person = ring()["k0_depth"], figure()
    depth = depth_of(camera, [person.mesh])
    farthest = cv2.dilate(depth, np.ones((1, 3), np.uint8))
    flying = (depth == 0) & (farthest > 0)
    depth[flying] = farthest[flying] + np.random.default_rng(0).uniform(0.06, 0.5, flying.sum())
    found = find_person(camera, depth, person.keypoints, None)
    assert flying[found.rows, found.columns].sum() < 0.03 * flying.sum()
    pixels, z = camera.project(found.points)
    np.testing.assert_allclose(pixels, np.column_stack([found.columns, found.rows]), atol=0.01)
    np.testing.assert_allclose(z, depth[found.rows, found.columns], atol=1e-5)


@pytest.mark.parametrize("place", [np.nan, (-2.0, 1, 4), (40.0, 1, 0)])
def test_nobody_in_view_has_no_points(place):
    camera = ring()["k0_depth"]
    depth = depth_of(camera, [FLOOR, *WALLS])
    assert find_person(camera, depth, figure().keypoints + place, LEVEL).points.shape == (0, 3)


def test_a_real_loose_coat_is_kept(data):
    take = open_take(data / "real-people/person2", devices=["kinect0", "kinect3", "kinect5"])
    depths = {camera.name: take.depth(camera, 0) for camera in take.rig.of_kind("depth")}
    keypoints = FileKeypoints(take).detect(take.frames, [depths]).fused[0]
    for name, depth in depths.items():
        found = find_person(take.rig[name], depth, keypoints, None)
        assert len(found.points) > 0.95 * np.count_nonzero(depth)


@pytest.mark.parametrize("step", [2, 3])
def test_a_thinned_image_gives_the_same_points_but_fewer(step):
    camera, person = ring()["k0_depth"], figure()
    depth = depth_of(camera, [FLOOR, *WALLS, person.mesh])
    whole = find_person(camera, depth, person.keypoints, LEVEL)
    few = find_person(thinned(camera, step), depth[::step, ::step], person.keypoints, LEVEL)
    rows, columns = step * few.rows, step * few.columns
    expected = camera.unproject(np.stack([columns, rows], axis=1), depth[rows, columns])
    np.testing.assert_allclose(few.points, expected, atol=1e-4)
    assert len(few.points) * step**2 == pytest.approx(len(whole.points), rel=0.2)
