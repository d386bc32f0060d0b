"""The labelled body at any instant near a frame, and the motion of what it wears."""

from dataclasses import dataclass

import numpy as np
import torch

from phspd.body.landmarks import keypoint_landmarks
from phspd.body.model import Body
from phspd.fitting.parameters import minus, plus
from phspd.fitting.timeline import MAX_GAP_S, Timeline
from phspd.storage.labels import Labels

MOST_CLOTHING_M = 0.015
"""The body decides what is hidden, so it must stay inside the clothes even where they swing."""


@dataclass(frozen=True)
class Instant:
    vertices: np.ndarray
    """(V, 3), with a thin layer of the fitted clothes if the labels have them."""
    keypoints: np.ndarray
    R_world_joint: np.ndarray


class MovingBody:
    def __init__(self, body: Body, labels: Labels):
        """`labels` holds accepted frames only."""
        self.faces = body.faces.numpy().astype(np.int32)
        self._body = body
        self._betas = torch.from_numpy(labels.betas)
        table = np.hstack([labels.transl, labels.pose.reshape(len(labels), 72)])
        self._table = torch.from_numpy(table)
        clothing = (
            None
            if labels.clothing is None
            else torch.from_numpy(labels.clothing).clip(max=MOST_CLOTHING_M)
        )
        self.rest_vertices = body.rest_vertices(self._betas, clothing)
        self._landmarks = keypoint_landmarks(body)
        self._rest_landmarks = self._landmarks.shaped(self._betas)
        self._weights = body.mesh.weights.numpy()
        self._timeline = Timeline.of(labels.time, torch.device("cpu"))

    def at(self, row: int, offsets_s: np.ndarray) -> list[Instant]:
        """The body at each of some seconds after the time of one label."""
        offsets = torch.tensor(offsets_s.clip(-MAX_GAP_S, MAX_GAP_S), dtype=torch.float32)
        timeline = Timeline(*(part[row, None] for part in vars(self._timeline).values()))
        here, around = self._table[row], self._table[timeline.taps[0]]
        change = timeline.position(offsets[None])[0] @ minus(around, here)
        moved = plus(here, change)
        skeleton = self._body.skeleton(self._betas, moved[:, 3:].reshape(-1, 24, 3), moved[:, :3])
        vertices = self._body.mesh.posed(self.rest_vertices, skeleton).contiguous().numpy()
        keypoints = self._landmarks.posed(self._rest_landmarks, skeleton).numpy()
        each = zip(vertices, keypoints, skeleton.R_world_joint.numpy(), strict=True)
        return [Instant(*parts) for parts in each]

    def turns(self, start: Instant, end: Instant) -> np.ndarray:
        """(V, 3, 3): how the skin at each vertex turns from one instant to another."""
        by_joint = end.R_world_joint @ start.R_world_joint.transpose(0, 2, 1)
        return (self._weights @ by_joint.reshape(24, 9)).reshape(-1, 3, 3)
