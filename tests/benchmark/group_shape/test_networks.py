from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils.data import default_collate

from phspd.benchmark.group_shape.grouping import Estimate
from phspd.benchmark.group_shape.network import likelihood_losses
from phspd.benchmark.group_shape.synthesis import Photographer
from phspd.benchmark.method import Run
from phspd.benchmark.predicting import observe
from phspd.benchmark.registry import find_method
from phspd.benchmark.runs import open_run, train_method
from phspd.benchmark.splits import select_part
from phspd.storage.dataset.reader import Dataset
from tests.benchmark.micro import micro_dataset

POSES = np.zeros((1, 24, 3))


def untrained(name, folder, **options):
    kind = find_method(name)
    method = kind(Run(folder, {**kind.defaults, "preset": "tiny", **options}, gpu=False))
    method.size = 64
    method.photographer = Photographer(method.run.body, POSES, 128, clothes=0)
    torch.manual_seed(0)
    (stage,) = method.stages()
    method.networks = {stage.name: stage.network}
    return method, stage


def test_the_likelihood_is_the_gaussian_one():
    outputs = {
        "betas": torch.randn(4, 10),
        "shape_variance": torch.rand(4, 10) + 0.1,
        "pose_variance": torch.ones(4, 23, 3),
    }
    batch = {"betas": torch.randn(4, 32), "rotations": torch.eye(3).expand(4, 24, 3, 3)}
    losses = likelihood_losses(torch.full((4, 23, 3), 0.5), outputs, batch)
    pair = outputs["betas"], batch["betas"][:, :10]
    expected = torch.nn.functional.gaussian_nll_loss(*pair, outputs["shape_variance"])
    torch.testing.assert_close(losses["shape_likelihood"], 2 * expected)
    assert losses["pose_likelihood"] == pytest.approx(0.25)


@pytest.mark.parametrize("name", ["group-shape", "straps", "cmr"])
def test_a_network_learns_a_few_shapes_by_heart(name, tmp_path):
    method, stage = untrained(name, tmp_path)
    examples = method.examples(stage, Dataset(micro_dataset()).subset([0, 5, 10, 15]))
    batch, network = default_collate([examples[row] for row in range(4)]), stage.network
    network.prepare(batch, 4)
    optimizer, errors = torch.optim.Adam(network.parameters(), 2e-3, fused=True), []
    for _ in range(20):
        outputs = network(batch)
        errors.append((outputs["betas"] - batch["betas"][:, :10]).square().mean().item())
        optimizer.zero_grad()
        sum(network.losses(outputs, batch).values()).backward()
        optimizer.step()
    assert errors[-1] < 0.5 * errors[0]


@pytest.mark.parametrize("name", ["straps", "cmr", "spin"])
def test_a_group_shares_the_mean_shape_and_keeps_its_poses(name, tmp_path):
    method, stage = untrained(name, tmp_path, group=2)
    stage.network.eval()
    frames = Dataset(micro_dataset())
    seen = [observe(frames[row], method.view, method.given) for row in (0, 7)]
    together, method.group_size = list(method.predict(seen)), 1
    alone = list(method.predict(seen))
    assert not np.array_equal(alone[0].betas, alone[1].betas)
    for one, joint in zip(alone, together, strict=True):
        np.testing.assert_allclose(joint.betas, (alone[0].betas + alone[1].betas) / 2, atol=1e-7)
        np.testing.assert_allclose(joint.pose, one.pose)
        np.testing.assert_allclose(joint.transl, one.transl, atol=0.05)


def test_the_posters_network_trains_and_combines(train):
    method, _ = open_run(train(preset="tiny"), {"group": 2})
    first, second = method.predict(
        Photographer(method.run.body, POSES, 128, clothes=0).shoot([0], 2)[0]
    )
    assert first.readings is None and first.shape_variance.shape == (10,)
    assert len(method.correction.shared) == 10
    np.testing.assert_array_equal(first.betas, second.betas)


def test_the_polarization_model_has_variances_and_combines(tmp_path):
    options = {"preset": "tiny", "input": "image", "batch": 4}
    train_method("humansfp-group", micro_dataset(), tmp_path, steps=2, options=options, gpu=False)
    method, _ = open_run(tmp_path, {"group": 2})
    frames = select_part(Dataset(micro_dataset()), "test")
    seen = observe(frames[0], method.view, method.given)
    first, second = method.predict([seen, replace(seen, image=frames[1].polarization.image)])
    assert isinstance(first, Estimate) and method.correction.people == 3
    assert first.pose_variance.shape == (23, 3) and (first.shape_variance > 0).all()
    np.testing.assert_array_equal(first.betas, second.betas)
    assert not np.array_equal(first.pose, second.pose)
