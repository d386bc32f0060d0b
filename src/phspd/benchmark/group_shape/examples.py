"""Drawn people as training examples: crops for a convolutional network, or groups of chords."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from phspd.benchmark.group_shape.chord_network import GROUP, pose_targets
from phspd.benchmark.group_shape.chords import read_chords
from phspd.benchmark.group_shape.occlusion import (
    as_detected,
    lie_on,
    occlude,
    occlusion,
    random_occluders,
)
from phspd.benchmark.group_shape.proxy import Picture, as_proxy
from phspd.benchmark.group_shape.synthesis import ROOM, Photographer
from phspd.benchmark.learned.crops import crop_camera, resample
from phspd.learning.network import Batch
from phspd.progress import progress

_PEOPLE_AT_ONCE = 32
_OCCLUDING = 2


@dataclass(frozen=True, eq=False)
class DrawnCrops(Sequence):
    """One cropped and perhaps occluded picture of each of these people, made when asked for."""

    photographer: Photographer
    people: range
    size: int

    def __len__(self) -> int:
        return len(self.people)

    def __getitem__(self, row: Any) -> Any:
        return self.__getitems__([row])[0]

    def __getitems__(self, rows: Sequence[int]) -> list[Batch]:
        """Torch's loader asks for a batch at once, which is posed at once."""
        people = [self.people[row] for row in rows]
        pictures, truth = self.photographer.shoot(people, 1)
        examples = []
        for index, (person, picture) in enumerate(zip(people, pictures, strict=True)):
            rng = self.photographer.rng(person, _OCCLUDING)
            inputs = self._cropped(occlude(picture, random_occluders(rng), rng))
            examples.append(inputs | {name: values[index] for name, values in truth.items()})
        return examples

    def _cropped(self, picture: Picture) -> Batch:
        proxy = as_proxy(picture)
        assert proxy.joints2d is not None
        crop = crop_camera(proxy.camera, proxy.box, self.size)
        arrays = {
            "image": resample(proxy.image, proxy.camera, crop).transpose(2, 0, 1) / 255,
            "joints2d": crop.project(proxy.camera.rays(proxy.joints2d))[0],
            "K": crop.K,
        }
        return {name: torch.from_numpy(a.astype(np.float32)) for name, a in arrays.items()}


def drawn_groups(
    photographer: Photographer, people: range, show_progress: bool = False
) -> list[Batch]:
    """Each person's betas, and the chords and poses of `GROUP` perhaps occluded pictures."""
    groups: list[Batch] = []
    with progress("Drawing people", len(people), show_progress) as advance:
        for start in range(0, len(people), _PEOPLE_AT_ONCE):
            groups += _groups(photographer, some := people[start : start + _PEOPLE_AT_ONCE])
            advance(len(some))
    return groups


def _groups(photographer: Photographer, people: range) -> list[Batch]:
    masks, keypoints, truth = photographer.silhouettes(people, GROUP)
    rng = photographer.rng(people[0], _OCCLUDING)
    keypoints = as_detected(keypoints, photographer.pixels / ROOM, rng)
    for mask, points in zip(masks, keypoints, strict=True):
        if occluders := random_occluders(rng):
            covered = occlusion(mask, points, occluders, rng)
            mask[covered], points[lie_on(covered, points)] = False, np.nan
    chords = read_chords(masks, keypoints)
    values = pose_targets(truth, chords) | {"chords": chords["chords"]}
    columns = [each.half().split(GROUP) for each in values.values()]
    rows = zip(*columns, truth["betas"][::GROUP].clone(), strict=True)
    return [dict(zip([*values, "betas"], row, strict=True)) for row in rows]
