import pytest
import roma
import torch

from phspd.body.loading import load_body
from phspd.body.model import pose_skeleton
from phspd.learning.blocks import UNet
from phspd.learning.body_heads import UsualPlace, rotations_to_six, six_to_rotations
from phspd.learning.inverse_kinematics import rotations_reaching, world_rotations
from phspd.learning.muon import Muon
from phspd.learning.resnet import ResNet
from phspd.learning.weights import restore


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


@pytest.mark.parametrize("shape", [(6, 20), (20, 6), (6, 4, 3, 3)])
def test_muon_steps_about_equally_along_each_axis_of_the_gradient(shape):
    torch.manual_seed(0)
    weight, bias = (torch.zeros(each, requires_grad=True) for each in (shape, 2))
    left, _, right = torch.linalg.svd(torch.randn(shape).flatten(1), full_matrices=False)
    weight.grad = (left * torch.logspace(0, -1.5, 6) @ right).reshape(shape)
    bias.grad = torch.tensor([3.0, -0.01])
    Muon([weight, bias], lr=1, weight_decay=0).step()
    steps = -left.T @ weight.flatten(1) @ right.T / (0.2 * max(weight.flatten(1).shape) ** 0.5)
    torch.testing.assert_close(steps, torch.eye(6), atol=0.35, rtol=0)
    torch.testing.assert_close(bias, torch.tensor([-1.0, 1]))


def crops(depths, widths):
    """Centred, 64 pixels across, and so many metres wide at the pelvis."""
    K = torch.tensor([[1, 0, 31.5], [0, 1, 31.5], [0, 0, 1]]).repeat(len(depths), 1, 1)
    K[:, 0, 0] = K[:, 1, 1] = 64 * depths / widths
    joints = depths.view(-1, 1, 1) * torch.tensor([0, 0, 1])
    return {"K": K, "image": torch.zeros(len(depths), 4, 64, 64), "joints": joints}


@pytest.mark.parametrize(
    ("depths", "widths"),
    [([4.0, 4, 4], [1.0, 1.5, 2.2]), ([2.0, 4, 7], [1.7, 1.7, 1.7]), ([3.0], [1.2])],
    ids=["crouching", "walking away", "one frame"],
)
def test_the_usual_place_follows_the_training_frames(depths, widths):
    sample, usual = crops(torch.tensor(depths), torch.tensor(widths)), UsualPlace()
    usual.fit(sample)
    torch.testing.assert_close(usual(sample["K"], 64), sample["joints"][:, 0], atol=0.02, rtol=0)


def test_weights_without_a_usual_place_still_take_a_crop_for_two_metres(tmp_path):
    network = torch.nn.ModuleDict({"usual": UsualPlace()})
    network.usual.fit(sample := crops(torch.tensor([4.0, 4]), torch.tensor([1.0, 2])))
    restore(network, {}, tmp_path)
    assert network.usual(sample["K"], 64)[:, 2].tolist() == [8, 4]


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
