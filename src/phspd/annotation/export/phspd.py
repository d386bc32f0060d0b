"""PHSPD v1's layout: a take's images, masks and labels, in its polarization camera's frame."""

import re
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from phspd.annotation.export.smpl_body import smpl_clip
from phspd.annotation.export.source import Source, batches
from phspd.cores import tensor_threads
from phspd.errors import PhspdError, UnreadableFrameError
from phspd.geometry.camera import Camera
from phspd.geometry.raster import Window, render_depth
from phspd.geometry.rig import Rig
from phspd.polarization.mosaic import split_mosaic, white_level
from phspd.storage import phspd_layout as layout
from phspd.storage.phspd_adding import adding_sequence
from phspd.storage.phspd_labels import PublishedLabels
from phspd.storage.phspd_writer import PhspdWriter
from phspd.storage.take import Take

ON_BODY_M = 0.08
"""A depth reading this near the fitted surface is the person's."""


def write(source: Source, out: Path) -> None:
    clip, rig = smpl_clip(source, 10), _stored_rig(source)
    T_polar_world = rig.of_kind("polarization")[0].T_camera_world
    clip, sequence = clip.moved(T_polar_world), _sequence_name(source)
    T_world_polar = np.linalg.inv(T_polar_world)
    cameras = [replace(c, T_camera_world=c.T_camera_world @ T_world_polar) for c in rig.cameras]
    betas = np.tile(clip.betas, (len(clip.frame), 1))
    labels = PublishedLabels(clip.frame, betas, clip.pose, clip.transl, clip.joints())
    frames = {c: np.intersect1d(source.take.frames_of(c), source.rows) for c in rig.cameras}
    inputs = f"{source.take.path.resolve()} {source.take.name} {source.rows[[0, -1]]}".encode()
    inputs += source.path.read_bytes() + clip.frame.tobytes()
    with (
        adding_sequence(out, sequence, Rig(tuple(cameras), rig.fps), inputs) as writer,
        source.progress(sum(map(len, frames.values()))) as advance,
        tensor_threads() as pool,
    ):
        writer.write_labels(labels)
        damaged = sum(_write_view(source, writer, *view, pool, advance) for view in frames.items())
    source.notes.append(f"The sequence is {sequence}.")
    if damaged:
        source.notes.append(f"{damaged} damaged images are left out.")
    source.note_gaps("have images but no line of labels, as in the release")


def _stored_rig(source: Source) -> Rig:
    """The cameras that the layout has a place for, with the lenses that it can describe."""
    rig = source.take.rig
    polar, depths = rig.of_kind("polarization")[:1], rig.of_kind("depth")
    if not polar or not 0 < len(depths) <= layout.MAX_VIEWS:
        raise PhspdError(
            f"PHSPD's layout is for one polarization camera and 1 to {layout.MAX_VIEWS} depth "
            f"cameras, which {source.take.path} does not have. Export easymocap or coco instead."
        )
    colors = filter(None, (rig.sibling(depth, "color") for depth in depths))
    cameras = (
        replace(c, distortion=np.zeros(5))
        if c.distortion[2:4].any() or c.distortion[5:].any()
        else c
        for c in (*polar, *depths, *colors)
    )
    return replace(rig, cameras=tuple(cameras))


def _sequence_name(source: Source) -> str:
    name, metadata = source.options.name, source.take.metadata
    if name is None and layout.describe_sequence(source.take.name):
        name = source.take.name
    if name is None:
        digits = (
            re.search(r"\d+", str(metadata.get(k))) for k in ("subject", "group", "repetition")
        )
        return "subject{:02d}_group{}_time{}".format(*(int(d[0]) if d else 1 for d in digits))
    if not re.fullmatch(r"subject\d+(_[\w-]{1,80})?", name):
        raise PhspdError(
            f"'{name}' cannot name a PHSPD sequence, which starts with its subject's number. "
            "Pass --name, such as subject01_group1_time1."
        )
    return name


def _write_view(
    source: Source,
    writer: PhspdWriter,
    camera: Camera,
    frames: np.ndarray,
    pool: Executor,
    advance: Callable[[int], None],
) -> int:
    """Write one camera's images and masks, and return how many were damaged."""
    take, faces = source.take, source.body.faces.int().numpy()
    accepted = set(source.accepted.frame.tolist())

    def write_frame(frame: int, vertices: np.ndarray) -> bool:
        if writer.image_path(camera, frame).exists():  # from a run that was interrupted
            return False
        try:
            image = _stored_image(take, camera, frame)
        except UnreadableFrameError:
            return True
        if frame in accepted:
            writer.write_mask(camera, frame, _mask(camera, image, vertices, faces))
        writer.write_image(camera, frame, image)
        return False

    damaged = 0
    for rows in batches(len(frames)):
        meshes = source.as_seen_by(camera, frames[rows]).vertices(slice(None), clothed=True)
        damaged += sum(pool.map(write_frame, frames[rows].tolist(), meshes))
        advance(len(meshes))
    return damaged


def _stored_image(take: Take, camera: Camera, frame: int) -> np.ndarray:
    recorded = take.rig[camera.name]
    if camera.kind == "depth":
        image = (1000 * take.depth(recorded, frame)).round().clip(0, 65535).astype(np.uint16)
    elif camera.kind == "polarization":
        counts = take.read(recorded, frame)
        image = cv2.convertScaleAbs(
            cv2.merge(list(split_mosaic(counts))), alpha=255 / white_level(counts)
        )
    else:
        image = take.read(recorded, frame)
    if np.array_equal(recorded.distortion, camera.distortion):
        return image
    sampling = cv2.INTER_NEAREST if camera.kind == "depth" else cv2.INTER_LINEAR
    return cv2.remap(image, *_undistortion(recorded), sampling)


@lru_cache(maxsize=1)
def _undistortion(camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    rays = replace(camera, distortion=np.zeros(5)).pixel_rays
    return camera.image_plane_to_pixels(rays[..., 0], rays[..., 1])


def _mask(camera: Camera, image: np.ndarray, vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    mask, window = np.zeros((camera.height, camera.width), bool), Window.around(camera, vertices)
    surface = render_depth(camera, vertices, faces, window)
    mask[window.slices] = surface > 0
    if camera.kind == "depth":
        mask[window.slices] &= np.abs(image[window.slices] / 1000 - surface) < ON_BODY_M
    return mask
