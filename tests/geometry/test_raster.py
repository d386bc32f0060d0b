from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from phspd.geometry.camera import Camera
from phspd.geometry.raster import NEAR_M, Window, rasterise, render_depth
from phspd.simulation.rigs import studio_rig

LENSES = {
    "pinhole": np.zeros(5),
    "barrel": np.array([0.548, -0.021, 0.002, -0.001, -0.0027, 0.89, 0.086, -0.0139]),
    "pincushion": np.array([0.2, 0.05, 0, 0, 0]),
}


def camera_with(lens):
    T_camera_world = np.eye(4)
    T_camera_world[:3, :3] = Rotation.from_rotvec([0.1, -0.2, 0.3]).as_matrix()
    T_camera_world[:3, 3] = [0.1, -0.2, 2]
    K = np.array([[70, 0, 44.3], [0, 72, 33.8], [0, 0, 1]])
    return Camera("test", "depth", "test", 90, 70, K, LENSES[lens], T_camera_world)


def triangle_soup(seed, count=20):
    """From smaller than a pixel to larger than the room, in front of and behind the camera."""
    rng = np.random.default_rng(seed)
    sizes = np.geomspace(0.02, 6, count)[:, None, None]
    corners = rng.normal(0, 1.2, (count, 1, 3)) + rng.normal(0, 1, (count, 3, 3)) * sizes
    return corners.reshape(-1, 3), np.arange(3 * count).reshape(-1, 3)


def cast_every_ray(camera, vertices, faces):
    directions = camera.pixel_rays.astype(float) @ camera.T_camera_world[:3, :3]
    nearest = np.full(directions.shape[:2], np.inf)
    for a, b, c in vertices[faces]:
        system = np.stack(np.broadcast_arrays(b - a, c - a, -directions), axis=-1)
        u, v, z = np.moveaxis(np.linalg.solve(system, camera.position - a), -1, 0)
        hit = (u >= 0) & (v >= 0) & (u + v <= 1) & (z > NEAR_M)
        nearest = np.where(hit, np.minimum(nearest, z), nearest)
    return np.where(np.isfinite(nearest), nearest, 0)


@given(st.integers(0, 10**6), st.sampled_from(sorted(LENSES)))
def test_depth_is_that_of_casting_every_ray_at_every_triangle(seed, lens):
    camera, mesh = camera_with(lens), triangle_soup(seed, count=10)
    np.testing.assert_allclose(render_depth(camera, *mesh), cast_every_ray(camera, *mesh), 1e-3)


@pytest.mark.parametrize("lens", LENSES)
def test_interpolated_points_project_to_their_own_pixels(lens):
    camera, (vertices, faces) = camera_with(lens), triangle_soup(1)
    raster = rasterise(camera, vertices, faces)
    pixels, depth = camera.project(raster.interpolate(vertices)[raster.mask])
    assert raster.mask.sum() > 1000
    np.testing.assert_allclose(pixels, np.argwhere(raster.mask)[:, ::-1], atol=0.01)
    np.testing.assert_allclose(depth, raster.depth[raster.mask], atol=1e-5)
    assert not raster.interpolate(vertices[:, 0])[~raster.mask].any()


@pytest.mark.parametrize("lens", LENSES)
def test_a_window_is_a_crop_of_the_whole_image(lens):
    camera, mesh, window = camera_with(lens), triangle_soup(2), Window(17, 5, 41, 50)
    whole, part = rasterise(camera, *mesh), rasterise(camera, *mesh, window)
    np.testing.assert_array_equal(part.depth, whole.depth[window.slices])
    np.testing.assert_array_equal(part.face, whole.face[window.slices])


@pytest.mark.parametrize("shift", [0, 1.3, 30])
def test_the_window_around_a_mesh_loses_none_of_it(shift):
    camera = camera_with("barrel")
    vertices = np.random.default_rng(0).normal(0, 0.15, (60, 3)) + np.array([shift, 0, 0])
    faces = np.arange(60).reshape(-1, 3)
    part = render_depth(camera, vertices, faces, Window.around(camera, vertices))
    assert part.size < camera.width * camera.height / 2
    assert np.count_nonzero(part) == np.count_nonzero(render_depth(camera, vertices, faces))


def test_an_edge_through_pixel_centres_leaves_no_crack():
    camera = replace(camera_with("pinhole"), K=np.eye(3), T_camera_world=np.eye(4))
    square = np.array([[0, 0, 1], [20, 0, 1], [20, 20, 1], [0, 20, 1]])
    depth = render_depth(camera, square, np.array([[0, 1, 2], [0, 2, 3]]))
    assert (depth[:21, :21] == 1).all()
    assert depth.sum() == 21 * 21


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_faces_with_a_broken_vertex_are_left_out(bad):
    camera, (vertices, faces) = camera_with("barrel"), triangle_soup(3)
    expected = render_depth(camera, vertices, faces[:-3])
    vertices[[-1, -5, -9], [0, 1, 2]] = bad
    np.testing.assert_array_equal(render_depth(camera, vertices, faces), expected)


def test_indices_outside_the_mesh_or_the_image_are_refused():
    camera, (vertices, faces) = camera_with("pinhole"), triangle_soup(0)
    with pytest.raises(ValueError, match="vertex"):
        rasterise(camera, vertices, faces + 1)
    with pytest.raises(ValueError, match="outside"):
        rasterise(camera, vertices, faces, Window(80, 0, 20, 10))
    with pytest.raises(ValueError, match="fewer"):
        rasterise(camera, vertices, faces).interpolate(vertices[:-1])


def test_a_real_bodys_depth_agrees_with_open3d(data):
    open3d = pytest.importorskip("open3d", exc_type=ImportError)
    truth = np.load(data / "studio-take.truth.npz")
    vertices, faces = truth["clothed"][0], truth["faces"]
    camera = studio_rig("v2")["azure1_depth"]
    scene = open3d.t.geometry.RaycastingScene()
    scene.add_triangles(vertices, faces.astype(np.uint32))
    directions = camera.pixel_rays @ camera.T_camera_world[:3, :3]
    rays = np.concatenate(np.broadcast_arrays(camera.position, directions), -1, dtype=np.float32)
    expected = np.nan_to_num(scene.cast_rays(rays)["t_hit"].numpy(), posinf=0)
    assert (expected > 0).sum() > 10_000
    assert (np.abs(render_depth(camera, vertices, faces) - expected) > 1e-4).sum() <= 2
