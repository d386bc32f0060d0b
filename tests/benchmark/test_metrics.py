from itertools import combinations

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import least_squares
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from phspd.benchmark.metrics.nearest import NearestSearch
from phspd.benchmark.metrics.normals import normal_errors
from phspd.benchmark.metrics.pose import pose_errors
from phspd.benchmark.metrics.surface import Cloud, surface_errors, visible_vertices
from phspd.benchmark.scoring.statistics import cluster_values, holm, interval, paired_p_values
from phspd.benchmark.tasks import Metric
from phspd.body.loading import load_body
from tests.benchmark.submissions import scored_frames

JOINTS = np.random.default_rng(0).normal(0, 0.3, (3, 24, 3))
ERROR = Metric("error")


def test_normal_errors_of_known_angles():
    angles = np.radians([0, 10, 20, 25, 100])
    predicted = np.stack([np.sin(angles), 0 * angles, -np.cos(angles)], axis=1) * 7
    assert normal_errors(predicted, np.tile([0, 0, -1.0], (5, 1))) == pytest.approx(
        {"mae_deg": 31, "median_deg": 20, "under_11_25": 0.4, "under_22_5": 0.6, "under_30": 0.8}
    )


@pytest.mark.parametrize("value", [0, np.nan, np.inf])
def test_no_normal_is_the_worst_normal(value):
    assert normal_errors(np.full((1, 3), value), np.array([[0, 0, -1]]))["mae_deg"] == 180


def test_the_pelvis_is_between_the_hips_and_pck_follows_it():
    moved = JOINTS + np.array([3, 4, 0])
    moved[:, 0, 2] += 0.24
    errors = pose_errors(moved, JOINTS)
    assert errors["mpjpe_mm"] == pytest.approx((23 * 5000 + np.hypot(5000, 240)) / 24)
    assert errors["pel_mpjpe_mm"] == pytest.approx(10)
    assert errors["pck"] == pytest.approx(23 / 24)


@pytest.mark.parametrize("mirror", [1, -1])
@pytest.mark.parametrize(("name", "free"), [("pa_mpjpe_mm", 1), ("pa_rigid_mpjpe_mm", 0)])
def test_procrustes_matches_a_numerical_fit_in_a_batch_of_three(name, free, mirror):
    noise = np.random.default_rng(1).normal(0, 0.05, JOINTS.shape)
    predicted = (JOINTS * [mirror, 1, 1] + noise) @ Rotation.random(rng=2).as_matrix() * 1.3 + 2
    found = pose_errors(predicted, JOINTS)[name]
    for source, target, value in zip(predicted, JOINTS, found, strict=True):

        def residual(p, source=source, target=target):
            turned = Rotation.from_rotvec(p[:3]).apply(source - source.mean(0))
            return (np.exp(free * p[6]) * turned + p[3:6] - target).ravel()

        starts = np.pad(np.r_[np.zeros((1, 3)), 3 * np.eye(3)], ((0, 0), (0, 4)))
        best = min((least_squares(residual, x, method="lm") for x in starts), key=lambda f: f.cost)
        expected = 1000 * np.linalg.norm(best.fun.reshape(-1, 3), axis=1).mean()
        assert value == pytest.approx(expected, rel=1e-3)


def test_joints_in_one_point_get_a_finite_and_poor_score():
    errors = pose_errors(np.zeros_like(JOINTS), JOINTS)
    assert (errors["pa_mpjpe_mm"] > 300).all()


@given(st.integers(1, 700), st.integers(1, 100), st.integers(0, 3))
def test_nearest_points_are_exact_with_ties_and_any_guess(count, queries, decimals):
    rng = np.random.default_rng(count)
    points, asked = rng.normal(size=(count, 3)).round(decimals), rng.normal(size=(queries, 3)) * 2
    search = NearestSearch(points[:, None])
    for guess in (None, rng.integers(count, size=queries)):
        distances, index = search.find(asked, guess)
        assert distances == pytest.approx(KDTree(points).query(asked)[0])
        assert distances == pytest.approx(np.linalg.norm(search.corners[index, 0] - asked, axis=1))


def test_distances_to_triangles_match_trimesh():
    rng = np.random.default_rng(0)
    triangles = rng.normal(size=(90, 1, 3)) + rng.normal(0, 0.4, (90, 3, 3))
    points = rng.normal(size=(70, 3))
    pairs = np.tile(triangles, (70, 1, 1)), points.repeat(90, axis=0)
    every = np.linalg.norm(trimesh.triangles.closest_point(*pairs) - pairs[1], axis=1)
    assert NearestSearch(triangles).find(points)[0] == pytest.approx(every.reshape(70, 90).min(1))


def test_a_triangle_without_area_is_its_edge():
    flat = np.array([[[0, 0, 0], [2, 0, 0], [2, 0, 0]], [[9, 9, 9]] * 3], float)
    assert NearestSearch(flat).find(np.array([[1, 3, 4], [9, 9, 8]]))[0] == pytest.approx([5, 1])


@pytest.fixture(scope="module")
def person():
    frames = scored_frames()
    sample = frames[len(frames) - 1]
    faces = frames.take_arrays(sample.take.name)["clothed_faces"]
    return sample.array("clothed").astype(float), faces, sample.points.astype(float)


def test_p2s_matches_open3d(person):
    o3d = pytest.importorskip("open3d", exc_type=ImportError)
    vertices, faces, points = person
    vertices = Rotation.from_rotvec([0.1, 0.2, 0]).apply(vertices) * 1.05
    middle = trimesh.Trimesh(vertices, faces, process=False).centroid
    source, target = (
        o3d.geometry.PointCloud(o3d.utility.Vector3dVector(p))
        for p in (vertices - middle + points.mean(0), points)
    )
    source.transform(o3d.pipelines.registration.registration_icp(source, target, 9).transformation)
    expected = 1000 * np.mean(source.compute_point_cloud_distance(target))
    assert surface_errors(vertices, faces, points)["p2s_mm"] == pytest.approx(expected, rel=1e-6)


def test_a_dense_mesh_is_measured_at_every_vertex(person):
    vertices, _, points = person
    moved, distances = Cloud(points).align(np.r_[vertices, vertices + 0.004])
    assert distances == pytest.approx(KDTree(points).query(moved)[0])
    assert len(moved) == 2 * len(vertices)


def test_scaled_metrics_ignore_units_and_do_not_shrink_the_mesh(person):
    vertices, faces, points = person
    true, tiny = (surface_errors(v, faces, points) for v in (vertices, vertices / 1000 + 5))
    assert tiny["chamfer_scaled_mm"] == pytest.approx(true["chamfer_scaled_mm"], rel=1e-4)
    assert tiny["p2s_mm"] < true["p2s_mm"], "P2S alone is pleased by a speck"
    assert tiny["chamfer_mm"] > 5 * true["chamfer_mm"]
    cloud = Cloud(points)
    scaled = cloud.scaled(cloud.centred(vertices * 3, faces), faces)
    assert scaled.std(0).sum() == pytest.approx(vertices.std(0).sum(), rel=0.06)


def test_a_partial_mesh_does_not_win(person):
    vertices, faces, points = person
    upper = faces[(vertices[faces, 1] < np.median(vertices[:, 1])).all(axis=1)]
    used, renumbered = np.unique(upper, return_inverse=True)
    part = surface_errors(vertices[used], renumbered.reshape(-1, 3), points)
    assert part["chamfer_scaled_mm"] > 2 * surface_errors(*person)["chamfer_scaled_mm"]


def test_a_mesh_in_one_point_gets_a_finite_and_poor_score(person):
    errors = surface_errors(np.zeros((5200, 3)), load_body().faces.numpy(), person[2])
    assert np.isfinite(list(errors.values())).all()
    assert errors["chamfer_scaled_mm"] > 100


def test_only_the_near_side_of_a_ball_is_visible():
    ball = trimesh.creation.icosphere(3, radius=0.5)
    vertices = ball.vertices + np.array([0.3, 0, 4])
    facing = -np.einsum("vc,vc->v", ball.vertices / 0.5, trimesh.unitize(vertices))
    visible = visible_vertices(vertices, ball.faces)
    assert visible[facing > 0.2].all()
    assert not visible[facing < -0.2].any()


def test_equal_takes_give_students_interval_and_paired_test():
    methods = np.random.default_rng(0).normal(50, 5, (4, 9))
    first = methods[0]
    counts = np.full(9, 100)
    expected = stats.ttest_1samp(first, 0).confidence_interval()
    assert interval(ERROR, first, counts) == pytest.approx(tuple(expected))
    p_values = [stats.ttest_rel(*pair).pvalue for pair in combinations(methods, 2)]
    assert paired_p_values(ERROR, methods, counts) == pytest.approx(p_values)
    assert interval(ERROR, first[:1], counts[:1]) is None


def test_intervals_cover_the_mean_when_frames_of_a_take_agree():
    rng, covered = np.random.default_rng(0), []
    takes = np.arange(10).repeat(rng.integers(50, 200, 10))
    for _ in range(400):
        errors = 50 + rng.normal(0, 8, 10)[takes] + rng.normal(0, 2, len(takes))
        low, high = interval(ERROR, *cluster_values(ERROR, errors, takes))
        covered.append(low < 50 < high)
    assert 0.92 < np.mean(covered) < 0.98


def test_holms_correction():
    assert holm(np.array([0.04, 0.01, 0.03, 0.9])) == pytest.approx([0.09, 0.04, 0.09, 0.9])
