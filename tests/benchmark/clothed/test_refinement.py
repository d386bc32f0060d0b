import numpy as np
import pytest
import trimesh

from perf.refinement import detail_error, scene
from phspd.benchmark.clothed.depth import ENERGIES, refine_depth
from phspd.benchmark.clothed.laplacian import Subdivision, laplacian_edit
from phspd.benchmark.clothed.refinement import refine_mesh
from phspd.benchmark.submission import Mesh
from phspd.errors import PhspdError
from phspd.geometry.camera import Camera
from phspd.geometry.mesh import unit
from phspd.geometry.raster import render_depth

CAMERA = Camera("", "color", "", 96, 96, np.array([[500.0, 0, 20], [0, 500, 60], [0, 0, 1]]))
CENTRE, RADIUS, PIXEL_M = np.array([0.11, -0.05, 2.0]), 0.16, 0.004


def ball(subdivisions=3):
    sphere = trimesh.creation.icosphere(subdivisions, RADIUS)
    return Mesh(sphere.vertices + CENTRE, np.array(sphere.faces))


def normals_of(depth, camera=CAMERA):
    down, across = np.gradient(camera.pixel_rays * depth[..., None], axis=(0, 1))
    return unit(np.cross(down, across))


def test_wrinkles_on_a_slope_survive_the_default_and_not_the_papers_form():
    columns = np.arange(96) * np.ones((96, 1))
    slope, wrinkles = 2 + 0.002 * columns, 0.004 * np.sin(2 * np.pi * columns / 12)
    kept = {}
    for name, energy in ENERGIES.items():
        depth = refine_depth(
            CAMERA.pixel_rays, slope, normals_of(slope + wrinkles), PIXEL_M, energy
        )
        kept[name] = ((depth - slope) * wrinkles)[:, 24:72].sum() / (wrinkles**2)[:, 24:72].sum()
    assert 0.85 < kept["detail"] < 1
    assert 0.4 < kept["paper"] < 0.55


def test_the_papers_energy_is_minimised():
    """Against Eqs. 20-25, written out densely."""
    rng = np.random.default_rng(0)
    rays, rough = CAMERA.pixel_rays[:4, :5].astype(float), rng.uniform(2, 2.01, (4, 5))
    normal, pixel = unit(np.array([0.4, -0.2, -1])), np.eye(20).reshape(4, 5, 20)
    along = (rays @ normal)[..., None] * pixel
    data = 0.06**0.5 * np.diag(np.linalg.norm(rays, axis=2).ravel())
    terms = [np.diff(v, axis=a).reshape(-1, 20) for v in (along, 0.55**0.5 * pixel) for a in (0, 1)]
    rows = np.vstack([*terms, data])
    expected = np.linalg.lstsq(rows, np.r_[np.zeros(len(rows) - 20), data @ rough.ravel()])[0]
    found = refine_depth(rays, rough, np.tile(normal, (4, 5, 1)), PIXEL_M, ENERGIES["paper"])
    assert np.allclose(found.ravel(), expected, atol=1e-9)


@pytest.mark.parametrize("form", ENERGIES)
def test_an_arm_before_the_body_is_not_pulled_onto_it(form):
    depth = np.where(np.arange(96) < 40, 2.0, 2.2) * np.ones((96, 1))
    facing = np.tile([0.0, 0, -1], (96, 96, 1))
    assert np.allclose(
        refine_depth(CAMERA.pixel_rays, depth, facing, PIXEL_M, ENERGIES[form]), depth
    )


def test_a_dressed_person_has_half_the_papers_detail_error():
    camera, naked, _, truth, normals = scene(seed=100)
    detail, paper = (
        detail_error(camera, refine_mesh(camera, naked, normals, form), naked, truth)
        for form in ("detail", "paper")
    )
    assert detail < 0.5 * paper < 0.5 * detail_error(camera, naked, naked, truth)


@pytest.mark.parametrize("distortion", [np.zeros(5), np.array([-0.4, 0.1, 0, 0, 0])])
def test_the_mesh_stays_closed_and_has_no_seam(distortion):
    """Normals of a tilted plane disagree with a ball most at its outline."""
    camera = Camera("", "color", "", 96, 96, CAMERA.K, distortion)
    refined = refine_mesh(camera, ball(), np.tile(unit(np.array([0.3, 0, -1])), (96, 96, 1)))
    mesh = trimesh.Trimesh(*refined, process=False)
    assert mesh.is_watertight and mesh.volume > 0
    assert np.degrees(mesh.face_adjacency_angles.max()) < 60
    before, after = render_depth(camera, *ball()), render_depth(camera, *refined)
    assert ((before > 0) != (after > 0)).sum() < 0.02 * (before > 0).sum()
    assert np.abs(after - before)[(before > 0) & (after > 0)].mean() > 0.005


@pytest.mark.parametrize("nothing", [0.0, np.nan, np.inf])
def test_with_no_normals_the_shape_is_kept(nothing):
    vertices, _ = refine_mesh(CAMERA, ball(), np.full((96, 96, 3), nothing))
    assert np.abs(np.linalg.norm(vertices - CENTRE, axis=1) - RADIUS).max() < 2e-4


@pytest.mark.parametrize("shift", [(9, 0, 0), (0, 0, -5), (np.nan, 0, 0)])
def test_a_body_out_of_view_comes_back_as_it_is(shift):
    mesh = Mesh(ball(1).vertices + shift, ball(1).faces)
    assert refine_mesh(CAMERA, mesh, np.ones((96, 96, 3))) is mesh


def test_wrong_arguments_are_named():
    with pytest.raises(PhspdError, match="96x96"):
        refine_mesh(CAMERA, ball(1), np.ones((3, 96, 96)))
    with pytest.raises(PhspdError, match="detail, paper"):
        refine_mesh(CAMERA, ball(1), np.ones((96, 96, 3)), "best")


def test_subdivision_rounds_the_facets_off():
    parts = Subdivision(ball(2), longest=0.01)
    flat = parts.from_coarse @ parts.coarse.vertices
    sag = [np.ptp(np.linalg.norm(v - CENTRE, axis=1)) for v in (parts.fine.vertices, flat)]
    assert sag[0] < sag[1] / 5


def test_one_handle_moves_the_whole_mesh_rigidly():
    _, faces = ball(1)
    wanted, weights = np.tile([0.1, 0, -0.2], (42, 1)), np.eye(42)[7]
    assert np.allclose(laplacian_edit(faces, wanted * weights[:, None], weights), wanted)
