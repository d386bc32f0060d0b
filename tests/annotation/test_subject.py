import numpy as np
import pytest

from phspd.annotation.keypoints.anatomy import TWIN, keypoints_of
from phspd.annotation.keypoints.lifting import lift_keypoints
from phspd.annotation.keypoints.subject import SubjectTracker
from phspd.simulation.props import box
from tests.annotation.staging import (
    FLOOR,
    WALLS,
    depth_of,
    depths_of,
    figure,
    index_of,
    ring,
    skeletons,
)

LIMBS = keypoints_of("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
LEGS = keypoints_of("hip", "knee", "ankle", "heel", "big_toe", "small_toe")
WRIST = index_of("left_wrist")[0]


def follow(rig, casts, spoil=None, kind="color", chunk=32):
    """Track through frames whose casts are tuples of figures. `spoil(t, c, people)` errs."""
    cameras = rig.of_kind(kind)
    tracker = SubjectTracker(rig, cameras)
    rendered = {id(cast): cast for cast in casts}
    rendered = {k: depths_of(rig, [FLOOR, *(f.mesh for f in cast)]) for k, cast in rendered.items()}
    spoil = spoil or (lambda t, c, people: people)
    results = []
    for start in range(0, len(casts), chunk):
        frames = np.arange(start, min(start + chunk, len(casts)))
        found = [
            [spoil(t, c, skeletons(camera, *casts[t])) for t in frames]
            for c, camera in enumerate(cameras)
        ]
        results.append(tracker.follow(frames, found, [rendered[id(casts[t])] for t in frames]))
    return results


def limb_errors(results, truth):
    fused = np.concatenate([result.fused for result in results])
    return np.linalg.norm(fused - truth.keypoints, axis=-1)[:, LIMBS]


def swap(people, parts):
    return np.where(parts[:, None], people[:, TWIN], people)


def test_lifting_through_a_sibling_camera_reaches_the_joints():
    rig, person = ring(), figure(heading=-0.4)
    depth = depth_of(rig["k0_depth"], [FLOOR, *WALLS, person.mesh])
    seen = lift_keypoints(
        rig["k0_color"], skeletons(rig["k0_color"], person), rig["k0_depth"], [depth]
    )
    errors = np.linalg.norm(seen.lifted[0] - person.keypoints, axis=-1)[LIMBS]
    assert np.median(errors) < 0.025
    # The right forearm points at the camera and hides its own elbow and wrist.
    assert np.delete(errors, [1, 2]).max() < 0.03


@pytest.mark.parametrize(("pixels_off", "lifted"), [(8, True), (60, False)])
def test_a_keypoint_beside_its_limb_is_never_lifted_onto_the_wall(pixels_off, lifted):
    rig, person = ring(), figure(heading=-0.4)
    people = skeletons(rig["k0_color"], person)
    people[0, WRIST, 0] += pixels_off
    depth = depth_of(rig["k0_depth"], [FLOOR, *WALLS, person.mesh])
    point = lift_keypoints(rig["k0_color"], people, rig["k0_depth"], [depth]).lifted[0, WRIST]
    assert (
        np.linalg.norm(point - person.keypoints[WRIST]) < 0.09 if lifted else np.isnan(point).all()
    )


def test_a_point_lifted_onto_an_occluder_is_ruled_out():
    rig, person = ring(), figure()
    towards = rig["k0_color"].position - person.keypoints[WRIST]
    screen = box((0.2, 0.2, 0.02), person.keypoints[WRIST] + 0.2 * towards - (0, 0.1, 0), 0.5)
    cameras = rig.of_kind("color")
    found = [[skeletons(camera, person)] for camera in cameras]
    depths = [depths_of(rig, [FLOOR, person.mesh, screen])]
    result = SubjectTracker(rig, cameras).follow(np.arange(1), found, depths)
    assert np.isnan(result.lifted[0, 0, WRIST]).all()
    assert result.confidence[0, 0, WRIST] > 0.5
    assert np.linalg.norm(result.fused[0, WRIST] - person.keypoints[WRIST]) < 0.01


@pytest.mark.parametrize(
    ("rig", "kind", "tolerance"),
    [
        (ring(), "color", 0.02),
        (ring(), "depth", 0.02),
        (ring(depth=False), "color", 0.001),
        (ring((0,)), "color", 0.1),
    ],
)
def test_any_cameras_give_the_keypoints(rig, kind, tolerance):
    assert limb_errors(follow(rig, [(figure(),)], kind=kind), figure()).max() < tolerance


@pytest.mark.parametrize("parts", [np.ones(28, bool), LEGS, keypoints_of("wrist", "hand")])
@pytest.mark.parametrize("views", [{1}, {0, 1}, {0, 1, 2}])
def test_swaps_are_undone_even_when_every_view_makes_them(parts, views):
    def spoil(t, c, people):
        return swap(people, parts) if t == 4 and c in views else people

    rig = ring()
    results = follow(rig, [(figure(),)] * 8, spoil, chunk=4)
    assert limb_errors(results, figure()).max() < 0.02
    truth = skeletons(rig["k1_color"], figure())[0, :, :2]
    np.testing.assert_allclose(results[1].pixels[0, 1, LIMBS], truth[LIMBS], atol=1e-3)


def test_a_swapped_first_frame_does_not_mislead_the_rest():
    def spoil(t, c, people):
        return people[:, TWIN] if t == 0 else people

    errors = limb_errors(follow(ring(), [(figure(),)] * 8, spoil, chunk=1), figure())
    assert errors[2:].max() < 0.02


def test_a_blunder_is_outvoted_and_confidence_falls_with_the_evidence():
    def spoil(t, c, people):
        if t == 1 and c == 0:
            people[0, WRIST, 1] -= 80
        if (t == 2 and c > 0) or t == 3:
            people[0, WRIST] = 0
        return people

    (result,) = follow(ring(), [(figure(),)] * 4, spoil)
    assert result.confidence[1, 0, WRIST] == 0
    assert np.linalg.norm(result.fused[1, WRIST] - figure().keypoints[WRIST]) < 0.02
    assert (np.diff(result.fused_confidence[:, WRIST]) < 0).all()
    assert np.isnan(result.fused[3, WRIST]).all()


@pytest.mark.parametrize("depth", [True, False])
def test_the_subject_stays_the_subject_while_another_crosses_the_middle(depth):
    subject = figure(x=0.3, z=0.5)
    casts = [(figure(x=float(x), z=-0.2, heading=1.5), subject) for x in np.arange(-1.6, 1.2, 0.2)]

    def spoil(t, c, people):
        return people[:1] if t > 2 and t % 3 == c else people[:: (-1) ** t]

    errors = limb_errors(follow(ring(depth=depth), casts, spoil, chunk=3), subject)
    assert np.nanmedian(errors, axis=1).max() < 0.03
    assert np.mean(errors < 0.06) > 0.97


def test_a_bystander_does_not_stand_in_for_a_subject_who_left():
    subject, bystander = figure(), figure(x=-1.0, z=-0.6)
    casts = [(bystander, subject)] * 4 + [(bystander,)] * 30 + [(subject, bystander)] * 2
    errors = limb_errors(follow(ring(), casts, chunk=8), subject)
    assert np.isnan(errors[4:34]).all()
    assert errors[[0, 3, 34, 35]].max() < 0.03


def test_someone_at_the_edge_gives_way_to_a_subject_who_arrives_late():
    subject, operator = figure(), figure(x=-1.3, z=-1.5)
    casts = [(operator,)] * 8 + [(operator, subject)] * 4
    assert limb_errors(follow(ring(), casts, chunk=4), subject)[8:].max() < 0.03


def test_frames_with_nobody_are_unknown():
    (result,) = follow(ring(), [()] * 2)
    assert result.pixels.shape == (2, 3, 28, 2)
    assert np.isnan(result.fused).all()
    assert not result.confidence.any()
    assert not result.fused_confidence.any()


def test_a_crowd_of_small_figures_is_ignored():
    def spoil(t, c, people):
        shifts = np.random.default_rng(c).uniform(0, (500, 50, 0), (300, 1, 3))
        return np.concatenate([people * (0.1, 0.1, 1) + shifts, people])

    assert limb_errors(follow(ring(), [(figure(),)], spoil), figure()).max() < 0.02


def test_views_that_disagree_for_a_while_do_not_make_the_subject_a_stranger():
    here, there = figure(), figure(x=0.9, z=-0.5)
    rig = ring()

    def stale(t, c, people):
        return skeletons(rig.of_kind("color")[c], there) if c and 6 <= t < 11 else people

    results = follow(rig, [(here,)] * 24, stale, chunk=4)
    assert np.nanmean(limb_errors(results, here)[14:]) < 0.03
    assert np.isfinite(limb_errors(results, here)[14:]).all()
