import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial import KDTree

from phspd.body.girths import measure_body
from phspd.body.loading import load_body
from phspd.body.skeleton import JOINT_NAMES, KEYPOINT_NAMES
from phspd.errors import PhspdError
from phspd.simulation.appearance.colours import CLOTH, HAIR, SHOE, SKIN
from phspd.simulation.person import make_person

BODY = load_body()
COUNT = len(BODY.mesh.template)
REST, STRIDE = np.zeros((2, 24, 3))
STRIDE[[1, 2, 4], 0] = -0.9, 0.3, 1.4
STRIDE[[16, 17], 2] = -1.2, 1.2
STRIDE[18, 1] = -1.8


def posed(person, pose=REST, times=(0.0,)):
    return person.pose(np.stack([pose] * len(times)), np.ones((len(times), 3)), np.array(times))


def smpl_of(person, pose):
    return BODY(torch.tensor(person.betas), torch.tensor(pose).float(), torch.ones(3))


def gaps(person, frame):
    """For each vertex of the naked mesh, how far out the dressed one lies, and the cloth's area."""
    skin = trimesh.Trimesh(frame.naked[0], person.faces, process=False)
    heights = ((frame.clothed[0, :COUNT] - skin.vertices) * skin.vertex_normals).sum(1)
    areas = np.bincount(person.faces.ravel(), skin.area_faces.repeat(3))
    return heights, areas * (person.material[:COUNT] == CLOTH)


@pytest.fixture(scope="module")
def crowd():
    return [make_person(seed, detail=0) for seed in range(40)]


def test_a_seed_gives_one_person_at_every_level_of_detail():
    coarse, again, fine = (make_person(3, detail=detail) for detail in (0, 0, 2))
    np.testing.assert_array_equal(posed(coarse, STRIDE).clothed, posed(again, STRIDE).clothed)
    shared = slice(len(coarse.albedo))
    np.testing.assert_allclose(fine.albedo[shared], coarse.albedo, atol=1e-4)
    np.testing.assert_allclose(
        posed(fine, STRIDE).clothed[:, shared], posed(coarse, STRIDE).clothed, atol=1e-5
    )
    assert len(fine.albedo) > 8 * len(coarse.albedo)


def test_the_joints_are_those_of_the_true_parameters(crowd):
    frame = posed(crowd[0], STRIDE)
    np.testing.assert_allclose(frame.joints[0], smpl_of(crowd[0], STRIDE).joints, atol=1e-5)
    wrist = frame.keypoints[0, KEYPOINT_NAMES.index("left_wrist")]
    np.testing.assert_allclose(wrist, frame.joints[0, JOINT_NAMES.index("left_wrist")], atol=1e-5)


def test_the_flesh_departs_from_the_model_and_bulges_at_a_bent_knee(crowd):
    knee = (BODY.mesh.template - BODY.joint_template[4]).norm(dim=1).numpy() < 0.07
    for person in crowd[:5]:
        rest, bent = (
            np.linalg.norm(posed(person, p).naked[0] - smpl_of(person, p).vertices.numpy(), axis=1)
            for p in (REST, STRIDE)
        )
        assert 0.001 < rest.mean() < 0.006
        assert bent[knee].max() > rest[knee].max() + 0.001


@pytest.mark.parametrize("clothes_m", [0, 0.005, 0.015, 0.03])
def test_clothes_have_the_mean_thickness_asked_for(clothes_m):
    for seed in range(4):
        person = make_person(seed, clothes_m, detail=0)
        heights, areas = gaps(person, posed(person))
        if clothes_m:
            assert np.average(heights, weights=areas) == pytest.approx(clothes_m, rel=0.12)
        else:
            assert np.median(np.abs(heights)) < 1e-6 and not areas.any()


def test_cloth_spans_the_hollow_of_the_back_and_stays_outside_the_skin():
    x, y, z = BODY.mesh.template.numpy().T
    back = (np.abs(x) < 0.1) & (z < -0.02)
    for seed in range(4):
        person = make_person(seed, 0.015, detail=0)
        heights, areas = gaps(person, posed(person))
        small, blades = (
            heights[back & (np.abs(y - level) < 0.03)].mean() for level in (-0.05, 0.18)
        )
        assert small > 1.5 * blades
        assert np.average(heights < -0.002, weights=areas) < 0.01


def test_cloth_moves_smoothly_in_time_while_skin_stays_still():
    person = make_person(2, 0.015)
    now, soon, later = posed(person, times=(0, 0.001, 0.3)).clothed
    moved = np.linalg.norm(later - now, axis=1)
    assert 0.0005 < moved[person.material == CLOTH].mean() < 0.006
    assert np.median(moved[person.material == SKIN]) == 0
    assert np.abs(soon - now).max() < 0.0005
    np.testing.assert_array_equal(posed(person, times=(0.3,)).clothed[0], later)


def test_cloth_has_wrinkles_a_few_millimetres_deep():
    def relief_m(person):
        """The root mean square left by a smooth fit to the back: a third of ridge to valley."""
        x, y, z = (posed(person).clothed[0] - 1).T
        patch = (np.abs(x) < 0.09) & (np.abs(y) < 0.1) & (z < 0)
        terms = np.polynomial.polynomial.polyvander2d(x[patch], y[patch], (2, 2))
        return np.std(z[patch] - terms @ np.linalg.lstsq(terms, z[patch])[0])

    reliefs = [relief_m(make_person(seed, 0.02)) for seed in range(5)]
    assert min(reliefs) > 0.001 and max(reliefs) < 0.008


def test_a_crowd_is_varied_and_plausible(crowd):
    heights = [measure_body(BODY, person.betas)["height"] for person in crowd]
    assert 1.45 <= min(heights) < 1.58 and 1.85 < max(heights) < 2.1
    assert {SKIN, CLOTH, HAIR, SHOE} == set(np.concatenate([person.material for person in crowd]))
    thickness = []
    for person in crowd:
        frame = posed(person)
        gap, areas = gaps(person, frame)
        thickness.append(np.average(gap, weights=areas))
        assert frame.clothed.shape[1:] == person.albedo.shape
        assert 0 < person.albedo.min() <= person.albedo.max() < 1
        sole = frame.naked[0, :, 1].min() - frame.clothed[0, :, 1].min()
        assert sole == pytest.approx(person.outfit.sole_m, abs=0.002)
    assert 0.002 < min(thickness) < 0.006 and 0.02 < max(thickness) < 0.03


def test_a_skirt_hides_the_gap_between_the_legs_and_follows_them(crowd):
    skirted = [person for person in crowd if person.outfit.skirt_y is not None]
    assert skirted
    for person in skirted:
        standing, striding = posed(person), posed(person, STRIDE)
        assert KDTree(standing.naked[0]).query(standing.clothed[0, COUNT:])[0].max() > 0.04
        thigh = striding.joints[0, [1, 4]].mean(0)
        assert KDTree(striding.clothed[0, COUNT:]).query(thigh)[0] > 0.04


@pytest.mark.parametrize("options", [{"clothes_m": 15}, {"clothes_m": -1}, {"detail": 3}])
def test_impossible_options_are_refused(options):
    with pytest.raises(PhspdError, match="Give 0 to"):
        make_person(0, **options)
