"""Packing one sequence that its authors labelled."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from msgspec.structs import replace as with_fields

from phspd.annotation.building.packing import Packer, Surface, packed_cameras
from phspd.annotation.building.settings import ColorViews
from phspd.annotation.normals.fusion import NormalFusion, SkippedFrameError
from phspd.body.loading import load_body
from phspd.body.model import Body
from phspd.errors import PhspdError, UnreadableFrameError
from phspd.geometry.camera import transform_points
from phspd.storage.dataset.records import Pack, TakeInfo
from phspd.storage.dataset.writer import TakeWriter
from phspd.storage.labels import Labels
from phspd.storage.phspd_labels import PublishedLabels
from phspd.storage.phspd_take import PhspdTake
from phspd.storage.training_copy import TrainingSequence

UNKNOWN_SMPL = "smpl:unknown"


def pack_training_sequence(
    dataset: Path, info: TakeInfo, root: Path, name: str, bodies: Sequence[Path], color: ColorViews
) -> tuple[Pack, list[str]]:
    sequence = TrainingSequence(root, name, info.source)
    published = sequence.labels()
    body = _pick_body(published, bodies, info)
    info = with_fields(info, body_model=body.identity if body else UNKNOWN_SMPL)
    with TakeWriter(dataset, info) as writer:
        for frame in sequence.frames(published, with_color=color != "none"):
            writer.add(frame)
    return writer.pack, sequence.problems


def pack_v1_sequence(
    dataset: Path, info: TakeInfo, root: Path, name: str, bodies: Sequence[Path], color: ColorViews
) -> tuple[Pack, list[str]]:
    take = PhspdTake(root, name)
    published = take.published_labels()
    assert published is not None
    body = _pick_body(published, bodies, info)
    labels = Labels(
        body.identity if body else UNKNOWN_SMPL,
        published.frame,
        take.label_times(published.frame),
        published.betas.mean(axis=0),
        published.pose,
        published.transl,
        published.joints,
        accepted=np.ones(len(published.frame), bool),
    )
    surfaces = _PublishedSurfaces(take, labels, body, color)
    packer = Packer(take, labels, published.betas, surfaces, color)
    raw_frames = len(np.union1d(take.frames, published.frame))
    pack = packer.write(dataset, with_fields(info, raw_frames=raw_frames))
    return pack, sorted({*packer.problems, *surfaces.problems})


def _pick_body(published: PublishedLabels, files: Sequence[Path], info: TakeInfo) -> Body | None:
    if not len(published.frame):
        raise PhspdError(f"No frame of {info.name} has a readable label. Get a fresh copy.")
    return published.pick_body([load_body(file) for file in files]) if files else None


class _PublishedSurfaces:
    """The authors' masks, normals and points. Normals that the root lacks are fused from depth."""

    def __init__(self, take: PhspdTake, labels: Labels, body: Body | None, color: ColorViews):
        self._take, self._cameras = take, packed_cameras(take.rig, color)
        self.problems: list[str] = []
        self._fusion = None
        has_normals = any((take.path / "polar_normal" / take.name).glob("*.pkl"))
        if body is not None and not has_normals:
            # The pelvis stays where each frame's own shape put it.
            pelvis = body.rest_joints(torch.from_numpy(labels.betas))[0].numpy()
            one_shape = replace(labels, transl=labels.joints[:, 0] - pelvis)
            self._fusion = NormalFusion(take, one_shape, body)

    def __call__(self, frame: int) -> Surface:
        fused = Surface()
        if self._fusion is not None:
            with suppress(SkippedFrameError):
                found = self._fusion.frame(frame)
                fused = Surface(found.masks, found.normals, found.confidence, found.points)
        try:
            masks = {c.name: self._take.published_mask(c, frame) for c in self._cameras}
            normals = self._take.published_normals(self._cameras[0], frame)
            points = self._points(frame)
        except UnreadableFrameError as error:
            self.problems.append(str(error))
            return fused
        return Surface(
            {**fused.masks, **{name: mask for name, mask in masks.items() if mask is not None}},
            fused.normals if normals is None else normals,
            fused.confidence,
            fused.points if points is None else points,
        )

    def _points(self, frame: int) -> np.ndarray | None:
        clouds = []
        for camera in self._take.rig.of_kind("depth"):
            if (person := self._take.published_mask(camera, frame)) is not None:
                depth = self._take.depth(camera, frame)
                person &= depth > 0
                seen = camera.pixel_rays[person] * depth[person][:, None]
                clouds.append(transform_points(camera.T_world_camera, seen))
        return np.concatenate(clouds) if clouds else None
