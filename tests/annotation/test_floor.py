from dataclasses import replace

import numpy as np
import pytest

from phspd.annotation.evidence.floor import find_floor
from phspd.geometry.camera import transform_points
from phspd.geometry.rig import Rig
from phspd.geometry.rigid import vector_to_transform
from phspd.simulation.props import box
from tests.annotation.staging import FLOOR, WALLS, depths_of, figure, in_other_world, ring

TABLE = box((1.5, 0.7, 1), (-1.3, 0, -1), 0.5)
CEILING = box((12, 0.1, 12), (0, 2.5, 0), 0.5)


def floor_in(rig, props, keypoints):
    return find_floor(rig.of_kind("depth"), [depths_of(rig, props)], keypoints[None])


@pytest.mark.parametrize("roll", [0, np.pi / 2, np.pi])
@pytest.mark.parametrize("posture", ["standing", "sitting", "lying"])
def test_the_floor_is_found_in_any_world_with_rolled_cameras(posture, roll):
    rolled = vector_to_transform([0, 0, roll, 0, 0, 0])
    rig = Rig(tuple(replace(c, T_camera_world=rolled @ c.T_camera_world) for c in ring().cameras))
    person, T = figure(posture), vector_to_transform([0.7, -2.0, 1.1, 3, -1, 2])
    depths = depths_of(rig, [FLOOR, CEILING, TABLE, *WALLS, person.mesh])
    cameras = in_other_world(rig, T).of_kind("depth")

    floor = find_floor(cameras, [depths], transform_points(T, person.keypoints)[None])

    marks = np.array([[0.0, 0, 0], [1, 0, -1], [-1, 2, 0]])
    np.testing.assert_allclose(floor.height_of(transform_points(T, marks)), [0, 0, 2], atol=0.002)


def test_a_bed_is_not_the_floor():
    person, bed = figure("lying"), box((1.6, 0.5, 2.2), (0, 0, 0), 0.5)
    up = vector_to_transform([0, 0, 0, 0, 0.5, 0])
    props = [FLOOR, *WALLS, bed, person.mesh.moved(up)]
    assert abs(floor_in(ring(), props, transform_points(up, person.keypoints)).height) < 0.003


def test_a_wall_that_is_leaned_on_is_not_the_floor():
    rig, person, wall = ring((-25, 40)), figure(), box((8, 3, 0.1), (0, 0, -0.25), 0.5)
    assert floor_in(rig, [FLOOR, wall, person.mesh], person.keypoints).up[1] > 0.999
    assert floor_in(rig, [wall, person.mesh], person.keypoints) is None


def test_depth_without_a_background_has_no_floor():
    assert floor_in(ring(), [figure().mesh], figure().keypoints) is None
    blank = {"k0_depth": np.zeros((288, 352), np.float32)}
    for depths in ([blank], [{}], []):
        assert find_floor(ring().of_kind("depth"), depths, figure().keypoints[None]) is None


def test_without_keypoints_upright_cameras_still_tell():
    assert floor_in(ring(), [FLOOR, CEILING, *WALLS], np.full((28, 3), np.nan)).up[1] > 0.999
