import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from phspd.geometry.camera import Camera
from phspd.geometry.rigid import vector_to_transform
from phspd.geometry.triangulation import distance_to_rays, intersect_rays, meet_rays, triangulate

X, Y, Z = np.eye(3)


@given(st.integers(0, 10**6))
def test_points_projected_by_opencv_come_back(seed):
    rng = np.random.default_rng(seed)
    points, K = (
        rng.uniform(-0.6, 0.6, (6, 3)),
        np.array([[500.0, 0, 320], [0, 500, 240], [0, 0, 1]]),
    )
    cameras, pixels = [], []
    for turn in (0.0, 1.0, 2.2):
        pose, lens = np.array([0.1, turn, 0, 0, 0.2, 3]), rng.normal(0, 0.02, 5)
        cameras.append(Camera("c", "color", "c", 640, 480, K, lens, vector_to_transform(pose)))
        pixels.append(cv2.projectPoints(points, pose[:3], pose[3:], K, lens)[0][:, 0])
    pixels = np.stack(pixels, axis=1)
    pixels[0, 1] = pixels[1, 1:] = np.nan

    found = triangulate(cameras, pixels.reshape(2, 3, 3, 2)).reshape(6, 3)

    assert np.isnan(found[1]).all()
    np.testing.assert_allclose(np.delete(found, 1, 0), np.delete(points, 1, 0), atol=1e-4)


def test_skew_rays_meet_halfway_and_parallel_rays_nowhere():
    np.testing.assert_allclose(meet_rays(-2 * X, X, Z - 3 * Y, Y), Z / 2)
    assert np.isnan(meet_rays(0 * X, X, Y, -X)).all()
    assert np.isnan(intersect_rays(np.array([0 * X, Y]), np.array([X, X]), np.ones(2))).all()


def test_a_measured_range_fixes_a_point_on_one_ray():
    np.testing.assert_allclose(intersect_rays(2 * X[None], X[None], np.ones(1), 0.1), 2 * X)


def test_a_ray_does_not_reach_behind_its_camera():
    np.testing.assert_allclose(
        distance_to_rays(np.array([[4, 3, 0], [-4, 3, 0]]), 0 * X, X), [3, 5]
    )
