from dataclasses import replace

import numpy as np
import pytest
import torch

from phspd.annotation.evidence.clearance import clearance_maps
from phspd.fitting.residuals import in_empty_space
from phspd.geometry.camera import transform_points
from tests.annotation.staging import FLOOR, WALLS, depth_of, figure, ring


@pytest.mark.parametrize("background", [[FLOOR, *WALLS], []], ids=["room", "cut out"])
@pytest.mark.parametrize("bend", [0.0, 0.15])
def test_space_before_a_person_is_empty_and_their_own_is_not(background, bend):
    camera = replace(ring()["k0_depth"], distortion=np.array([bend, 0, 0, 0, 0]))
    people = figure(), figure("sitting", x=0.9)
    depths = [depth_of(camera, [*background, person.mesh]) for person in people]
    centres = transform_points(camera.T_camera_world, np.array([p.joints.mean(0) for p in people]))
    pixels = np.array([np.count_nonzero(depth_of(camera, [p.mesh])) for p in people])
    maps, projections = clearance_maps(camera, depths, centres.astype("f4"), pixels)

    def empty_share(shift):
        points = np.array([person.mesh.vertices.T for person in people]) + np.c_[shift]
        arrays = (torch.tensor(values).float() for values in (points, maps, projections))
        return in_empty_space(*arrays).float().mean(1)

    right, _, ahead = camera.T_camera_world[:3, :3]
    assert empty_share(0 * ahead).max() == 0
    assert empty_share(-0.9 * ahead + [0, 0.1, 0]).min() > 0.7
    assert empty_share(0.15 * right).min() > 0.2
