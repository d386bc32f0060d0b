"""The poster's network, which gives Gaussians over pose and shape, and its likelihood."""

import roma
import torch
from torch import Tensor, nn

from phspd.benchmark.group_shape.proxy import COCO_POINTS, PLANES, proxy_planes
from phspd.body.landmarks import keypoint_landmarks
from phspd.body.model import Body
from phspd.learning.blocks import scaled
from phspd.learning.body_heads import BodyLayer, six_to_rotations
from phspd.learning.network import Batch, Network, full_precision
from phspd.learning.pinhole import place, project
from phspd.learning.resnet import ResNet

POSE_VALUES = 23 * 3
_LOG_VARIANCES = (-9.0, 3.0)


class ProxyNetwork(Network):
    """A ResNet-18 on the proxy. Subclasses bring the head and the losses."""

    def __init__(self, body: Body, width: float):
        super().__init__()
        self.trunk, self.body = ResNet(18, PLANES, width), BodyLayer(body)
        self.betas, self._landmarks = min(body.num_betas, 10), keypoint_landmarks(body)

    @full_precision
    def posed(self, betas: Tensor, rotations: Tensor, camera: Tensor, batch: Batch) -> Batch:
        """`camera` is the change from a weak-perspective scale of 0.9, centred."""
        camera = camera + camera.new_tensor([0.9, 0, 0])
        pelvis = place(camera, batch["K"], batch["image"].shape[-1])
        transl = pelvis - self.body.on(betas.device).rest_joints(betas)[:, 0]
        return {"betas": betas, "rotations": rotations, "transl": transl}

    def keypoint_loss(self, bodies: Batch, batch: Batch) -> Tensor:
        """The mean squared miss of the keypoints that are seen, in halves of the crop's side."""
        marks = self._landmarks = self._landmarks.to(batch["K"].device)
        skeleton = self.body.skeleton(bodies["betas"], bodies["rotations"], bodies["transl"])
        found = marks.posed(marks.shaped(bodies["betas"]), skeleton)[:, COCO_POINTS]
        misses = project(found, batch["K"]) - project(batch["landmarks"], batch["K"])
        is_seen = batch["joints2d"].isfinite()
        return (is_seen * 2 * misses / batch["image"].shape[-1]).square().mean()


@full_precision
def variances(logarithms: Tensor) -> Batch:
    """`pose_variance` (N, 23, 3) of rotation vectors, and `shape_variance` (N, B)."""
    values = logarithms.clamp(*_LOG_VARIANCES).exp()
    pose, shape = values[..., :POSE_VALUES], values[..., POSE_VALUES:]
    return {"pose_variance": pose.unflatten(-1, (23, 3)), "shape_variance": shape}


def gaussian_loss(misses: Tensor, variance: Tensor) -> Tensor:
    """The mean of log σ² + (x - μ)² / σ²."""
    return (variance.log() + misses.square() / variance).mean()


def likelihood_losses(pose: Tensor, outputs: Batch, batch: Batch) -> Batch:
    """`pose` is the mean, as (N, 23, 3) rotation vectors."""
    misses = {
        "pose": pose - roma.rotmat_to_rotvec(batch["rotations"][:, 1:]),
        "shape": outputs["betas"] - batch["betas"][:, : outputs["betas"].shape[1]],
    }
    return {
        f"{name}_likelihood": gaussian_loss(miss, outputs[f"{name}_variance"])
        for name, miss in misses.items()
    }


class DistributionNetwork(ProxyNetwork):
    start: Tensor

    def __init__(self, body: Body, width: float):
        super().__init__(body, width)
        self._sizes = (3, 6, POSE_VALUES, self.betas, POSE_VALUES + self.betas)
        hidden = scaled(512, width**0.5)
        last = nn.Linear(hidden, sum(self._sizes))
        nn.init.xavier_uniform_(last.weight, gain=0.1)
        self.head = nn.Sequential(nn.Linear(self.trunk.features, hidden), nn.ELU(), last)
        self.register_buffer("start", torch.zeros(sum(self._sizes)))

    def prepare(self, sample: Batch, count: int) -> None:
        """Start as the prior: upright, and with the examples' mean and spread of poses."""
        _, root, pose, _, logarithms = self.start.split(self._sizes)
        poses = roma.rotmat_to_rotvec(sample["rotations"][:, 1:]).flatten(1)
        root[0], root[4], pose[:] = 1, -1, poses.mean(0)
        logarithms[:POSE_VALUES] = poses.var(0).log()

    def forward(self, batch: Batch) -> Batch:
        return self._decode(self.head(self.trunk(proxy_planes(batch))), batch)

    @full_precision
    def _decode(self, values: Tensor, batch: Batch) -> Batch:
        camera, root, pose, betas, logarithms = (self.start + values).split(self._sizes, dim=1)
        pose = pose.unflatten(1, (23, 3))
        rotations = torch.cat([six_to_rotations(root)[:, None], roma.rotvec_to_rotmat(pose)], 1)
        return self.posed(betas, rotations, camera, batch) | variances(logarithms) | {"pose": pose}

    def losses(self, outputs: Batch, batch: Batch) -> Batch:
        pose, betas = (
            mean + outputs[f"{name}_variance"].sqrt() * torch.randn_like(mean)
            for name, mean in (("pose", outputs["pose"]), ("shape", outputs["betas"]))
        )
        root = outputs["rotations"][:, :1]
        drawn = {"betas": betas, "rotations": torch.cat([root, roma.rotvec_to_rotmat(pose)], 1)}
        likelihoods = likelihood_losses(outputs["pose"], outputs, batch)
        return {
            "pose": likelihoods["pose_likelihood"],
            "shape": 3 * likelihoods["shape_likelihood"],
            "root": 2 * (root - batch["rotations"][:, :1]).square().mean(),
            "keypoints": 5 * self.keypoint_loss(outputs | drawn, batch),
        }
