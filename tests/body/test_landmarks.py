import numpy as np
import pytest
import torch

from phspd.body.landmarks import keypoint_landmarks
from phspd.body.skeleton import JOINT_NAMES, KEYPOINT_NAMES, mirrored_order


def test_landmarks_named_after_joints_are_those_joints_in_any_pose(any_body):
    landmarks, betas = keypoint_landmarks(any_body), torch.linspace(-2, 2, 10)
    skeleton = any_body.skeleton(betas, torch.arange(144.0).sin().view(2, 24, 3), torch.ones(2, 3))
    posed = landmarks.posed(landmarks.shaped(betas), skeleton)
    found = dict(zip(KEYPOINT_NAMES, posed.unbind(1), strict=True))
    shared = set(KEYPOINT_NAMES) & set(JOINT_NAMES) - {"neck"}
    assert len(shared) == 14
    for name in shared:
        torch.testing.assert_close(found[name], skeleton.joints[:, JOINT_NAMES.index(name)])
    torch.testing.assert_close(found["mid_hip"], skeleton.joints[:, 1:3].mean(1))


def test_face_and_foot_landmarks_have_a_person_s_proportions(any_body):
    points = keypoint_landmarks(any_body).template.numpy()
    at = dict(zip(KEYPOINT_NAMES, points, strict=True))
    twins = points[list(mirrored_order(KEYPOINT_NAMES))] * [-1, 1, 1]
    np.testing.assert_allclose(twins, points, atol=0.015)
    assert at["left_eye"] - at["nose"] == pytest.approx([0.031, 0.033, -0.023], abs=0.008)
    assert at["left_ear"] - at["nose"] == pytest.approx([0.075, 0.012, -0.109], abs=0.012)
    assert at["head_top"][1] == pytest.approx(any_body.mesh.template[:, 1].max().item(), abs=0.005)
    assert at["left_big_toe"] - at["left_heel"] == pytest.approx([-0.025, -0.015, 0.25], abs=0.02)
    toes = at["left_small_toe"] - at["left_big_toe"]
    assert toes == pytest.approx([0.065, 0, -0.04], abs=0.02)
