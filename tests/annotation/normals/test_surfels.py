import numpy as np
import pytest

from phspd.annotation.normals.alignment import image_shift, view_shifts
from phspd.annotation.normals.blending import blend_normals
from phspd.annotation.normals.paper import paper_normals
from phspd.annotation.normals.sight import Grid, Sight
from phspd.annotation.normals.splatting import FAR
from phspd.annotation.normals.surfels import Surfels, fit_surfels
from phspd.geometry.camera import Camera
from phspd.geometry.mesh import unit
from phspd.geometry.raster import Window
from phspd.simulation.rigs import look_at

RADIUS = 0.15


def camera_at(position, focal=365.0, size=80):
    K = np.array([[focal, 0, size / 2], [0, focal, size / 2], [0, 0, 1]])
    return Camera("c", "depth", "c", size, size, K, T_camera_world=look_at(position, (0, 0, 0)))


def sphere_depth(camera):
    rays, centre = camera.pixel_rays, camera.T_camera_world[:3, 3]
    a, b = (rays * rays).sum(-1), rays @ centre
    root = b * b - a * (centre @ centre - RADIUS**2)
    return np.where(root > 0, (b - np.sqrt(root.clip(0))) / a, 0)


def surfels_of(camera, depth):
    rows, columns = np.nonzero(depth)
    return fit_surfels(camera, depth.astype(np.float32), rows, columns, np.zeros(len(rows), int))


def drawn(camera, surfels):
    """Normals and confidence, with a body that lies behind everything."""
    behind = np.full((camera.height, camera.width), 9, np.float32)
    grid = Grid.of(camera, 2, np.zeros(2))
    behind = behind[:: grid.step, :: grid.step].copy()
    sight = Sight(grid, Window.whole(grid.cells), behind, behind + FAR, behind > 0)
    return blend_normals(sight, surfels, [])


def degrees(a, b):
    return np.degrees(np.arccos((a * b).sum(-1).clip(-1, 1)))


@pytest.mark.parametrize("tilt", [0, 30, 60])
def test_noise_does_not_tilt_a_plane_toward_the_camera(tilt):
    camera = camera_at((0, 0, 2))
    normal = np.array([np.sin(np.radians(tilt)), 0, -np.cos(np.radians(tilt))])
    depth = 2 * normal[2] / (camera.pixel_rays @ normal)
    depth += np.random.default_rng(0).normal(0, 0.003, depth.shape)
    mean = unit(surfels_of(camera, depth).normals.mean(0))
    assert degrees(camera.T_camera_world[:3, :3] @ mean, normal) < 1


def test_two_views_of_a_sphere_give_its_normals_in_a_third():
    views = [camera_at(place) for place in [(1, 0.3, 1.8), (-1, -0.3, 1.8), (0, 0, -2)]]
    target = camera_at((0, 0, 2), focal=900, size=160)
    normals, confidence = drawn(
        target, Surfels.joined([surfels_of(c, sphere_depth(c)) for c in views])
    )
    depth = sphere_depth(target)
    exact = (target.pixel_rays * depth[..., None] - target.T_camera_world[:3, 3]) / RADIUS
    both = (depth > 0) & (confidence > 0)
    assert both.sum() > 0.95 * (depth > 0).sum()
    assert degrees(normals, exact)[both].mean() < 1.5


def test_nothing_is_averaged_across_a_depth_edge():
    camera = camera_at((0, 0, 2))
    near, far = np.array([0.6, 0, -0.8]), np.array([-0.6, 0, -0.8])
    rows, columns = np.mgrid[:80, :80]
    depths = (
        z * normal[2] / (camera.pixel_rays @ normal) for z, normal in ((1.9, near), (2.1, far))
    )
    depth = np.where(np.hypot(rows - 40, columns - 40) < 12, *depths)
    normals, confidence = drawn(camera_at((0, 0, 2), 900, 160), surfels_of(camera, depth))
    errors = np.minimum(degrees(normals, near), degrees(normals, far))
    assert (confidence > 0).mean() > 0.9
    assert errors[confidence > 0].max() < 0.5


def test_a_view_that_is_out_of_place_is_brought_back():
    places = {"a": (1, 0, 1.8), "b": (-1, 0, 1.8)}
    views = {n: surfels_of(camera_at(p), sphere_depth(camera_at(p))) for n, p in places.items()}
    views["b"].points[:] += np.float32([0.004, -0.003, 0.005])
    shifts = view_shifts([views] * 4)
    assert shifts["a"] - shifts["b"] == pytest.approx([0.004, -0.003, 0.005], abs=7e-4)
    assert shifts["a"] + shifts["b"] == pytest.approx(0, abs=1e-5)


def test_the_outline_in_an_image_gives_its_shift_and_noise_gives_none():
    views = [camera_at(place, 700, 140) for place in [(2, 0, 0), (-2, 0, 0), (0, 2, 0.1)]]
    surfels = Surfels.joined([surfels_of(c, sphere_depth(c)) for c in views])
    target = camera_at((0, 0, 2), focal=900, size=200)
    picture = np.roll(np.where(sphere_depth(target) > 0, 200, 60), (-2, 3), (0, 1))
    assert image_shift(target, [(surfels, picture)]) == pytest.approx([3, -2], abs=0.4)
    for blank in (np.random.default_rng(0).integers(0, 255, picture.shape), 0 * picture):
        assert not image_shift(target, [(surfels, blank)]).any()


def test_paper_recipe_matches_a_pixel_by_pixel_plane_fit():
    source, target = camera_at((0.7, 0, 1.9)), camera_at((0, 0, 2), focal=900, size=160)
    depth = sphere_depth(source)
    noisy = depth + np.random.default_rng(0).normal(0, 0.008, depth.shape)
    points = source.unproject(np.argwhere(depth)[:, ::-1], noisy[depth > 0])
    found = paper_normals([points], target, Window.whole(target))
    pixels, z = target.project(points)
    image = np.zeros((160, 160))
    image[pixels[:, 1].astype(int), pixels[:, 0].astype(int)] = z
    lifted, compared = target.pixel_rays * image[..., None], 0
    for row, column in np.random.default_rng(1).integers(10, 150, (200, 2)):
        near = lifted[row - 4 : row + 5, column - 4 : column + 5].reshape(-1, 3)
        if len(near := near[near[:, 2] > 0]) > 5:
            near = near[np.linalg.norm(near - near.mean(0), axis=1) < 0.03]
        if len(near) > 5:
            plane = unit(np.linalg.lstsq(near, np.ones(len(near)))[0])
            assert degrees(found[row, column], -plane * np.sign(plane[2])) < 0.1
            compared += 1
    assert compared > 100
