from dataclasses import replace

import numpy as np
import pytest

from phspd.annotation.depth_keypoints.fusion import fuse
from phspd.annotation.depth_keypoints.source import DepthKeypoints
from phspd.annotation.depth_keypoints.views import Looks
from phspd.annotation.keypoints.anatomy import TWIN, keypoints_of
from phspd.annotation.keypoints.files import FileKeypoints
from phspd.body.skeleton import JOINT_NAMES, KEYPOINT_NAMES
from phspd.errors import PhspdError
from phspd.geometry.camera import transform_points
from phspd.geometry.rig import Rig
from phspd.simulation.settings import StudioSettings
from phspd.simulation.studio import Studio
from phspd.storage.opening import open_take

LIMBS = keypoints_of("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
FRAMES = np.arange(8)


def errors(points, truth):
    return np.linalg.norm(points - truth, axis=-1)[..., LIMBS]


def film(frames=FRAMES, empty=False, **settings):
    """The rig, its depth frames, and the (T, people, K, 3) true keypoints."""
    studio = Studio(StudioSettings(seconds=2, detail=0, sensors=("depth",), **settings), empty)
    cameras, times = studio.rig.of_kind("depth"), frames / studio.rig.fps
    depths = [
        {c.name: studio.capture(c.name, t) * np.float32(1e-3) for c in cameras} for t in times
    ]
    return (
        studio.rig,
        depths,
        None if empty else np.array([studio.scene.keypoints(t) for t in times]),
    )


def read(take):
    cameras = take.rig.of_kind("depth")
    return [{c.name: take.depth(c, frame) for c in cameras} for frame in take.frames]


@pytest.fixture(scope="module")
def jog():
    return film(action="jogging", seed=1, bystander=True)


def test_the_subject_is_followed_past_a_bystander_across_calls(jog):
    rig, depths, truth = jog
    source = DepthKeypoints(rig)
    for part in (slice(0, 3), slice(3, 3), slice(3, 8)):
        found = source.detect(FRAMES[part], depths[part])
        assert (errors(found.fused, truth[part, 0]) < 0.25).all()
    assert errors(found.fused, truth[3:, 0]).mean() < 0.04
    assert found.pixels[:, 1] == pytest.approx(found.cameras[1].project(found.lifted[:, 1])[0])
    assert found.fused_confidence[:, LIMBS].mean() > 0.6
    assert source.up[1] > 0.98


@pytest.mark.parametrize("action", ["sitting", "lying"])
def test_low_poses_in_the_second_rig(action):
    rig, depths, truth = film(np.array([29]), rig="v2", action=action, seed=2)
    found = DepthKeypoints(rig).detect(np.array([29]), depths)
    assert errors(found.fused, truth[:, 0]).max() < 0.11


def test_rolled_cameras_in_a_world_with_any_up(jog):
    rig, depths, truth = jog
    T_new_old = np.array([[0, 1, 0, 5], [0, 0, -1, 2], [-1, 0, 0, 9], [0, 0, 0, 1.0]])
    quarter_turn = np.array([[0, 1, 0, 0], [-1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1.0]])

    def on_its_side(camera):
        (fx, _, cx), (_, fy, cy), _ = camera.K
        K = np.array([[fy, 0, cy], [0, fx, camera.width - 1 - cx], [0, 0, 1]])
        pose = quarter_turn @ camera.T_camera_world @ np.linalg.inv(T_new_old)
        return replace(camera, width=camera.height, height=camera.width, K=K, T_camera_world=pose)

    source = DepthKeypoints(Rig(tuple(map(on_its_side, rig.of_kind("depth")))))
    turned = [{name: np.rot90(depth) for name, depth in frame.items()} for frame in depths[:2]]
    found = source.detect(FRAMES[:2], turned)
    assert errors(found.fused, transform_points(T_new_old, truth[:2, 0])).mean() < 0.035
    assert source.up[0] > 0.97


@pytest.mark.parametrize("seed", [1, 6, 7])
def test_an_empty_room_has_nobody(seed):
    rig, depths, _ = film(FRAMES[:2], empty=True, seed=seed)
    source = DepthKeypoints(rig)
    found = source.detect(FRAMES[:2], depths)
    assert not found.confidence.any() and not found.fused_confidence.any()
    assert np.isnan(found.fused).all() and np.isnan(found.lifted).all()
    assert source.up is None
    assert [len(view[0]) for view in source.detections(FRAMES[:1], depths[:1])] == [0, 0, 0]


def test_the_subject_is_found_again_after_missing_and_blank_frames(jog):
    rig, depths, truth = jog
    blank = {name: 0 * depth for name, depth in depths[0].items()}
    two_views = dict(list(depths[1].items())[:2])
    damaged = [depths[0], two_views, {}, blank, blank, *depths[5:]]
    found = DepthKeypoints(rig).detect(np.array([0, 1, 2, 3, 4, 30, 31, 32]), damaged)
    assert found.fused_confidence.any(axis=1).tolist() == [1, 1, 0, 0, 0, 1, 1, 1]
    assert found.confidence[1].any(axis=1).tolist() == [1, 1, 0]
    assert np.nanmean(errors(found.fused, truth[:, 0])) < 0.04


def test_each_view_finds_the_subject_without_the_cameras_poses(jog):
    rig, depths, truth = jog
    unposed = Rig(tuple(replace(c, T_camera_world=np.eye(4)) for c in rig.cameras))
    detections = DepthKeypoints(unposed).detections(FRAMES[:1], depths[:1])
    for camera, (people,) in zip(rig.of_kind("depth"), detections, strict=True):
        assert errors(people[..., :2], camera.project(truth[0, 0])[0]).mean(axis=1).min() < 10


def test_a_rig_without_depth_is_refused(jog):
    with pytest.raises(PhspdError, match="need a depth camera"):
        DepthKeypoints(Rig(jog[0].of_kind("color")))


def test_fusion_survives_a_swap_a_stray_limb_and_another_person(jog):
    rig, _, truth = jog
    origins = np.array([camera.position for camera in rig.of_kind("depth")])
    looks, subject = Looks.nobody(3, 3), truth[:3, 0]
    looks.points[:] = subject[:, None] + np.random.default_rng(0).normal(0, 0.01, (3, 3, 28, 3))
    looks.sigma[:], looks.presence[:] = 0.02, 1
    looks.points[0, 0] = looks.points[0, 0, TWIN]
    looks.points[1, 1, 4] += 0.3
    looks.points[2, 2] = truth[2, 1]
    lifted, error, fused, _ = fuse(origins, looks)
    assert errors(fused, subject).max() < 0.03
    assert errors(lifted[0, 0], subject[0]).max() < 0.04
    assert error[1, 1, 4] > 0.3
    assert np.isnan(lifted[2, 2]).all()


def test_a_dance_from_another_renderer(data):
    take, truth = open_take(data / "studio-take"), np.load(data / "studio-take.truth.npz")
    found = DepthKeypoints(take.rig).detect(take.frames, read(take))
    order = [KEYPOINT_NAMES.index(JOINT_NAMES[joint]) for joint in truth["joint_index"]]
    error = np.linalg.norm(found.fused[:, order] - truth["joints"], axis=-1)
    # The first eleven frames are a standing split, where it can lose a limb but must say so.
    confidence = found.fused_confidence[:, order]
    assert error[11:].mean() < 0.04
    assert np.median(error[:11]) < 0.1
    assert confidence[error > 0.25].mean() < 0.6 * confidence[error < 0.05].mean()


@pytest.mark.parametrize("person", ["person0", "person2", "person4"])
def test_three_views_of_a_real_person_agree_with_eight_colour_views(data, person):
    take = open_take(data / "real-people" / person)
    depths = read(take)
    from_colour = FileKeypoints(take).detect(take.frames, depths).fused
    rig = take.rig.only_devices(["kinect0", "kinect3", "kinect5"])
    apart = errors(DepthKeypoints(rig).detect(take.frames, depths).fused, from_colour)
    assert apart.mean() < 0.06
    assert apart.max() < 0.125
