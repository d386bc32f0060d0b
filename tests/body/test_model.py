import numpy as np
import pytest
import smplx
import torch
import trimesh
from smplx.utils import Struct

from phspd.body.loading import OPEN_BODY_PATH, load_body
from phspd.body.skeleton import JOINT_NAMES, mirrored_order

# smplx also picks landmarks by SMPL's vertex numbers, which the open body does not have.
ANY_VERTICES = dict.fromkeys(smplx.vertex_ids.vertex_ids["smplh"], 0)


def random_parameters(count, betas=10):
    generator = torch.Generator().manual_seed(0)
    shapes = ((count, betas), (count, 24, 3), (count, 3))
    betas, pose, transl = (torch.randn(shape, generator=generator) for shape in shapes)
    return betas, 0.6 * pose, transl


@pytest.mark.parametrize("one_shape", [True, False])
def test_vertices_and_joints_match_smplx(any_body, open_arrays, smpl_arrays, one_shape):
    arrays = smpl_arrays if any_body.name == "smpl" else open_arrays
    arrays = {"posedirs": np.zeros((len(arrays["weights"]), 3, 207)), **arrays}
    oracle = smplx.SMPL(
        "", data_struct=Struct(**arrays), dtype=torch.float64, vertex_ids=ANY_VERTICES
    )
    betas, pose, transl = random_parameters(4)
    betas = betas[0] if one_shape else betas

    posed = any_body(betas, pose, transl)

    expected = oracle(
        betas.expand(4, 10).double(), pose[:, 1:].flatten(1).double(), pose[:, 0].double(), transl
    )
    assert (posed.vertices - expected.vertices).norm(dim=-1).max() < 1e-5
    assert (posed.joints - expected.joints[:, :24]).norm(dim=-1).max() < 1e-5


def test_any_batch_shape_gives_the_same_body(any_body):
    betas, pose, transl = random_parameters(6)
    flat = any_body(betas, pose, transl).vertices
    grid = any_body(*(values.unflatten(0, (2, 3)) for values in (betas, pose, transl))).vertices
    torch.testing.assert_close(grid.flatten(0, 1), flat)
    torch.testing.assert_close(any_body(betas[4], pose[4], transl[4]).vertices, flat[4])


def test_gradients_are_right_even_at_the_zero_pose(any_body):
    body = any_body.to("cpu", torch.float64)
    inputs = [torch.zeros(shape, dtype=torch.float64) for shape in (4, (24, 3), 3)]
    inputs.append(torch.full((len(body.mesh.template),), 0.01, dtype=torch.float64))
    inputs = [values.requires_grad_() for values in inputs]
    assert torch.autograd.gradcheck(lambda *x: body(*x).vertices[::500], inputs, fast_mode=True)


def test_clothing_adds_its_thickness_times_the_area_to_the_volume():
    body = load_body()
    betas, pose, transl = torch.ones(3), torch.zeros(24, 3), torch.zeros(3)
    clothing = torch.full((len(body.mesh.template),), 0.001)
    naked, dressed = (
        trimesh.Trimesh(body(betas, pose, transl, layer).vertices, body.faces, process=False)
        for layer in (None, clothing)
    )
    assert dressed.volume - naked.volume == pytest.approx(0.001 * naked.area, rel=0.04)


def test_the_open_body_is_one_small_closed_surface():
    body = load_body()
    mesh = trimesh.Trimesh(body.mesh.template, body.faces, process=False)
    assert mesh.is_volume and mesh.euler_number == 2
    assert OPEN_BODY_PATH.stat().st_size < 5e6


def test_the_open_body_stands_in_the_t_pose_of_smpl():
    body = load_body()
    joint = dict(zip(JOINT_NAMES, body.joint_template.numpy(), strict=True))
    twins = body.joint_template[list(mirrored_order(JOINT_NAMES))] * torch.tensor([-1, 1, 1])
    torch.testing.assert_close(twins, body.joint_template, atol=0.003, rtol=0)
    assert joint["left_wrist"] - joint["left_shoulder"] == pytest.approx([0.5, 0, 0], abs=0.02)
    assert joint["left_ankle"] - joint["left_hip"] == pytest.approx([0, -0.82, 0], abs=0.02)
    assert joint["left_foot"][2] > joint["left_ankle"][2] + 0.1


def test_the_open_body_keeps_the_identity_that_stored_labels_name():
    assert load_body().identity == "open:b28d5d9881718337"
