import numpy as np
import pytest
import torch

from phspd.annotation.evidence.person import find_person
from phspd.annotation.recipes.paper_frame import PaperRecipe
from phspd.body.loading import load_body
from phspd.body.skeleton import LIMB_JOINTS
from phspd.errors import PhspdError
from tests.annotation.staging import depth_of, figure, index_of, ring

CAMERAS = ring().of_kind("depth")
POSITIONS = np.array([camera.position for camera in CAMERAS])
NO_POINTS = np.zeros((0, 3), np.float32)


def error_of(person, keypoints, points):
    fit = PaperRecipe(load_body()).fit_frame(keypoints, np.full(28, 0.8), points, POSITIONS)
    joints = load_body().skeleton(*map(torch.from_numpy, fit)).joints.numpy()
    return np.linalg.norm(joints - person.joints, axis=-1)[list(LIMB_JOINTS)].mean()


@pytest.mark.parametrize("posture", ["sitting", "lying"])
def test_joints_alone_give_the_pose_whichever_way_it_faces(posture):
    person = figure(posture, x=1.0, heading=3.0)
    keypoints = person.keypoints.copy()
    keypoints[index_of("left_hip", "nose", "head_top")] = np.nan
    assert error_of(person, keypoints, NO_POINTS) < 0.012


def test_the_points_correct_coarse_joints():
    person = figure()
    views = [find_person(c, depth_of(c, [person.mesh]), person.keypoints, None) for c in CAMERAS]
    coarse = person.keypoints + np.random.default_rng(0).normal(0.015, 0.015, (28, 3))
    refined = error_of(person, coarse, np.concatenate([view.points for view in views]))
    assert refined < min(0.015, 0.5 * error_of(person, coarse, NO_POINTS))


def test_a_frame_without_keypoints_is_refused():
    with pytest.raises(PhspdError, match="keypoints"):
        error_of(figure(), np.full((28, 3), np.nan), NO_POINTS)
