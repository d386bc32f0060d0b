import roma
import torch

from phspd.baselines.spin import _BestFits, reprojection_cost, smplify
from phspd.body.loading import load_body
from phspd.learning.augmentation import mirror
from phspd.learning.body_heads import BodyLayer, facing_camera


def posed(body, knee):
    pose = torch.zeros(2, 24, 3)
    pose[:, 4, 0], pose[:, 16, 2] = knee, -knee / 2
    rotations = facing_camera(roma.rotvec_to_rotmat(pose))
    return body(torch.zeros(2, 10), rotations, torch.tensor([[0.2, 0, 3]]).repeat(2, 1))


def test_fits_improve_on_their_start_and_the_best_is_remembered_through_a_mirror():
    body, K = BodyLayer(load_body()), torch.tensor([[90.0, 0, 25], [0, 90, 31], [0, 0, 1]])
    batch = posed(body, 0.8) | {"K": K.repeat(2, 1, 1), "image": torch.zeros(2, 3, 64, 64)}
    batch["row"], start = torch.tensor([3, 1]), posed(body, 0.4)
    fit = smplify(body, start, batch, steps=40)
    before, after = (reprojection_cost(each["joints"], batch).mean() for each in (start, fit))
    assert after < 0.2 * before

    fits, mirrored = _BestFits(4, 10), mirror(batch)
    fits.improve(mirrored, mirrored)
    cost, rotations, _ = fits.improve(start, batch)
    assert (cost == 0).all()
    torch.testing.assert_close(rotations, batch["rotations"])
