"""Each method learns two frames, through its saved weights and its own `predict`.

The bars are well below what any method reaches on frames that it has not seen.
"""

import numpy as np
import pytest
import torch

from phspd.benchmark.metrics.normals import angles_deg
from phspd.benchmark.views import label_in_view, view_of
from tests.benchmark.learned.overfit import overfit


def normal_error(method, samples, predictions):
    """As a share of the error of normals that face the camera."""
    found, flat = [], []
    for sample, prediction in zip(samples, predictions, strict=True):
        view = view_of(sample, method.view)
        found.append(angles_deg(prediction.normals[view.mask], view.normals[view.mask]).mean())
        flat.append(angles_deg(-view.camera.pixel_rays[view.mask], view.normals[view.mask]).mean())
    return np.mean(found) / np.mean(flat)


def joint_error(method, samples, predictions):
    """As a share of the least that one pose for both frames could have."""
    true = np.array([label_in_view(sample, method.view).joints for sample in samples])
    parameters = [[torch.tensor(v) for v in (p.betas, p.pose, p.transl)] for p in predictions]
    found = np.array([method.run.body.skeleton(*each).joints.numpy() for each in parameters])
    assert np.abs(found[:, 0] - true[:, 0]).max() < 0.3
    true, found = (joints - joints[:, :1] for joints in (true, found))
    return (
        np.linalg.norm(found - true, axis=2).mean()
        / np.linalg.norm(true - true.mean(0), axis=2).mean()
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("humansfp-normal", {}),
        ("humansfp1-normal", {}),
        ("no-prior", {}),
        ("color", {}),
        ("deepsfp", {"network": "stand-in"}),
        ("deepsfp", {}),
    ],
)
def test_normals_are_learned(name, options, tmp_path):
    assert normal_error(*overfit(name, tmp_path, steps=70, rate=0.025, **options)) < 0.35


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("humansfp", {"input": "image"}),
        ("humansfp1", {"input": "image"}),
        ("humansfp-color", {"input": "mask"}),
        ("hmr", {}),
        ("hmr-polar", {}),
        ("spin", {"fit_steps": 1, "labelled": 0.2}),
    ],
)
def test_bodies_are_learned(name, options, tmp_path):
    learned = overfit(name, tmp_path, steps=90, rate=1.5e-3, optimizer="Adam", **options)
    assert joint_error(*learned) < 0.12


def test_polarnet_learns_both_and_dresses_the_body(tmp_path):
    method, samples, predictions = learned = overfit("polarnet", tmp_path, steps=50)
    assert normal_error(*learned) < 0.22
    assert joint_error(*learned) < 0.12
    assert len(predictions[0].mesh.faces) > len(method.run.body.faces)
    sees_person = np.linalg.norm(predictions[0].normals, axis=2) > 0.5
    assert (sees_person == samples[0].polarization.mask).mean() > 0.93
