"""The analytic Jacobians against finite differences of the body itself."""

import pytest
import torch

from phspd.body.loading import load_body
from phspd.fitting.mannequin import mannequin_of
from phspd.fitting.parameters import SIZE, minus, plus, twists
from phspd.fitting.residuals import Rows
from phspd.fitting.views import skeleton_of

STEP = 2e-3


@pytest.fixture(params=[0, 1])
def case(request):
    generator = torch.Generator().manual_seed(request.param)
    mannequin = mannequin_of(load_body(), torch.device("cpu"))
    shape = mannequin.usual_shape.clone()
    shape[: mannequin.num_betas] = 0.3 * torch.randn(mannequin.num_betas, generator=generator)
    parameters = 0.5 * torch.randn(1, SIZE, generator=generator)
    site = torch.randint(len(mannequin.part), (1, 200), generator=generator)
    site[0, :28] = torch.arange(len(mannequin.part) - 28, len(mannequin.part))
    direction = torch.nn.functional.normalize(torch.randn(1, 3, 200, generator=generator), dim=1)
    figure = mannequin.naked(shape[: mannequin.num_betas])
    rows = Rows(site, positions(figure, parameters, site), direction, torch.zeros(1, 200))
    return figure, parameters, rows


def positions(figure, parameters, site):
    rest = torch.cat([figure.surface[:, :3], figure.rest_keypoints])
    posed = figure.mannequin.sites.posed(rest, skeleton_of(figure, parameters))
    return posed[:, site[0]].mT


def test_pose_jacobian(case):
    figure, parameters, rows = case
    skeleton = skeleton_of(figure, parameters)
    analytic = rows.system(figure, twists(parameters, skeleton.joints, skeleton.R_world_joint))
    changes = STEP * torch.eye(SIZE)
    ahead, behind = (
        positions(figure, plus(parameters.expand(SIZE, -1), sign * changes), rows.site)
        for sign in (1, -1)
    )
    numeric = ((ahead - behind) * rows.direction).sum(1).T / (2 * STEP)
    # Where bones blend, a site's lever arm is approximated by its blended position.
    rigid = figure.mannequin.sites.weights[rows.site[0]].amax(1) > 0.999
    error = (analytic[0, :, :SIZE] - numeric).abs()
    assert error[rigid].max() < 2e-3
    assert error.max() < 0.05


def test_shape_jacobian(case):
    figure, parameters, rows = case
    analytic = rows.shape_jacobian(figure, skeleton_of(figure, parameters))[0]
    for component, change in enumerate(torch.eye(len(figure.shape))):
        ahead, behind = (
            positions(figure.mannequin.dress(figure.shape + s * change), parameters, rows.site)
            for s in (0.1, -0.1)
        )
        numeric = ((ahead - behind) * rows.direction).sum(1)[0] / 0.2
        assert (analytic[:, component] - numeric).abs().max() < 1e-3


def test_minus_undoes_plus():
    generator = torch.Generator().manual_seed(0)
    origin, change = (scale * torch.randn(50, SIZE, generator=generator) for scale in (1.5, 0.4))
    assert torch.allclose(minus(plus(origin, change), origin), change, atol=1e-4)
