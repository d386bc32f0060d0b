"""A batch as cameras that were rolled, zoomed, shifted or mirrored would have seen it."""

import torch
from torch import Tensor
from torch.nn import functional as F

from phspd.body.skeleton import JOINT_NAMES, mirrored_order
from phspd.learning.network import Batch
from phspd.learning.pinhole import centre_ray, pixel_rays, project
from phspd.polarization.augment import (
    mirror_channels,
    mirror_normals,
    turn_channel_values,
    turn_normal_values,
)

_MIRRORED_JOINTS = list(mirrored_order(JOINT_NAMES))
_MOST_ROLL_RAD = 0.3
_MOST_ZOOM = 0.1
_MOST_SHIFT = 0.04
_MOST_EXPOSURE = 0.2


def augment(batch: Batch) -> Batch:
    """Random changes to `image`, `K`, `mask`, `normals`, `points` and the body, where present.

    It adds `turn`, the (N, 3, 3) rotation or reflection from the old camera's axes to the new.
    """
    image = batch["image"]
    side, roll, zoom, exposure, *shift = 2 * torch.rand(6, len(image), device=image.device) - 1
    flipped = mirror(batch)
    batch = {
        name: torch.where(side.view(-1, *[1] * (values.ndim - 1)) > 0, flipped[name], values)
        for name, values in with_turn(batch).items()
    }
    shifts = _MOST_SHIFT * torch.stack(shift, dim=1)
    batch = move_camera(batch, _MOST_ROLL_RAD * roll**3, (_MOST_ZOOM * zoom).exp(), shifts)
    return batch | {"image": batch["image"] * (_MOST_EXPOSURE * exposure).exp().view(-1, 1, 1, 1)}


def mirror(batch: Batch) -> Batch:
    """The scene with left and right swapped."""
    image, K = batch["image"], batch["K"].clone()
    K[:, 0, 2] = image.shape[-1] - 1 - K[:, 0, 2]
    changed = {"K": K, "image": mirror_channels(image) if _is_polar(image) else image.flip(-1)}
    if "mask" in batch:
        changed["mask"] = batch["mask"].flip(-1)
    if "normals" in batch:
        changed["normals"] = mirror_normals(batch["normals"])
    reflection = K.new_tensor([-1.0, 1, 1]).diag().expand_as(K)
    return _turn_scene(batch, reflection) | changed


def move_camera(batch: Batch, roll: Tensor, zoom: Tensor, shift: Tensor) -> Batch:
    """Turn the picture anticlockwise about its centre, then zoom, then shift by (N, 2) sides."""
    image, size = batch["image"], batch["image"].shape[-1]
    turn = torch.eye(3, device=image.device).repeat(len(image), 1, 1)
    turn[:, :2, :2] = torch.stack([roll.cos(), roll.sin(), -roll.sin(), roll.cos()], 1).view(
        -1, 2, 2
    )
    K = batch["K"].clone()
    K[:, :2, :2] *= zoom.view(-1, 1, 1)
    centre = project(centre_ray(batch["K"], size)[:, None] @ turn.mT, K)[:, 0]
    K[:, :2, 2] += (size - 1) / 2 + size * shift - centre
    to_grid = K.new_tensor([[2 / size, 0, 1 / size - 1], [0, 2 / size, 1 / size - 1]])
    grid = (to_grid @ batch["K"] @ turn.mT @ pixel_rays(K, size).flatten(2)).mT
    grid = grid.unflatten(1, (size, size))
    # The nearest pixel keeps the sensor's noise as it is, where blending would smooth it away.
    changed = {
        name: F.grid_sample(batch[name], grid, "nearest", align_corners=False)
        for name in ("image", "mask", "normals")
        if name in batch
    }
    if _is_polar(image):
        changed["image"] = turn_channel_values(changed["image"], roll)
    if "normals" in batch:
        changed["normals"] = turn_normal_values(changed["normals"], roll)
    return _turn_scene(batch, turn) | changed | {"K": K}


def turn_rotations(rotations: Tensor, turn: Tensor) -> Tensor:
    """(N, 24, 3, 3) poses after an (N, 3, 3) `turn`. A reflection swaps the body's sides."""
    flip = rotations.new_tensor([-1.0, 1, 1])
    mirrored = rotations[:, _MIRRORED_JOINTS] * flip
    mirrored[:, 1:] *= flip[:, None]
    turned = torch.where(_reflects(turn)[..., None], mirrored, rotations)
    return torch.cat([turn[:, None] @ turned[:, :1], turned[:, 1:]], dim=1)


def _turn_scene(batch: Batch, turn: Tensor) -> Batch:
    turned = batch | {"turn": turn @ with_turn(batch)["turn"]}
    if "points" in batch:
        turned["points"] = batch["points"] @ turn.mT
    if "joints" in batch:
        joints = batch["joints"]
        moved = torch.where(_reflects(turn), joints[:, _MIRRORED_JOINTS], joints) @ turn.mT
        turned["joints"], turned["transl"] = moved, batch["transl"] + moved[:, 0] - joints[:, 0]
        turned["rotations"] = turn_rotations(batch["rotations"], turn)
    return turned


def with_turn(batch: Batch) -> Batch:
    """A batch that was not augmented gets the identity."""
    return {"turn": torch.eye(3, device=batch["K"].device).expand_as(batch["K"])} | batch


def _reflects(turn: Tensor) -> Tensor:
    volume = (torch.linalg.cross(turn[:, 0], turn[:, 1]) * turn[:, 2]).sum(1)
    return volume.view(-1, 1, 1) < 0


def _is_polar(image: Tensor) -> bool:
    return image.shape[1] == 4
