import pytest
import roma
import torch

from phspd.body.loading import load_body
from phspd.body.model import pose_skeleton
from phspd.learning.blocks import UNet
from phspd.learning.body_heads import rotations_to_six, six_to_rotations
from phspd.learning.inverse_kinematics import rotations_reaching, world_rotations
from phspd.learning.resnet import ResNet


@pytest.mark.parametrize(("depth", "published"), [(18, 11_689_512), (50, 25_557_032)])
def test_resnets_have_the_published_size_less_the_classifier(depth, published):
    with torch.device("meta"):
        trunk = ResNet(depth, 3)
    assert sum(p.numel() for p in trunk.parameters()) == published - 1000 * (trunk.features + 1)
    assert {"layer2.0.downsample.1.running_var", "layer4.1.conv2.weight"} < set(trunk.state_dict())


def test_a_unet_keeps_an_odd_size():
    assert UNet(3, 5, (8, 8, 16))(torch.zeros(2, 3, 22, 13)).shape == (2, 5, 22, 13)


def test_six_values_are_two_columns():
    turn = six_to_rotations(torch.tensor([0.0, 2, 0, -3, 1, 0]))
    torch.testing.assert_close(turn, torch.tensor([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]]))
    torch.testing.assert_close(rotations_to_six(turn), torch.tensor([0.0, 1, 0, -1, 0, 0]))


def test_joints_correct_a_poor_guess_of_the_rotations():
    torch.manual_seed(0)
    rest, origin = load_body().joint_template.expand(8, 24, 3), torch.zeros(3)
    true = pose_skeleton(rest, roma.rotvec_to_rotmat(0.5 * torch.randn(8, 24, 3)), origin)
    torch.testing.assert_close(world_rotations(true.R_parent_joint), true.R_world_joint)
    exact = rotations_reaching(true.joints, rest, true.R_world_joint)
    torch.testing.assert_close(exact, true.R_parent_joint, atol=1e-4, rtol=0)

    guess = roma.rotvec_to_rotmat(0.2 * torch.randn(8, 24, 3)) @ true.R_world_joint
    guessed, reached = (
        (pose_skeleton(rest, rotations_reaching(j, rest, guess), origin).joints - true.joints)
        for j in (torch.zeros(8, 24, 3), true.joints)
    )
    assert reached.norm(dim=2).mean() < 0.3 * guessed.norm(dim=2).mean()
