"""Running a method on one image, outside any dataset."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from phspd.annotation.pictures import draw_overlay
from phspd.benchmark.clothed.mesh_files import write_mesh
from phspd.benchmark.clothed.pictures import draw_sides
from phspd.benchmark.learned.method import on_the_person
from phspd.benchmark.mask_files import read_person_mask
from phspd.benchmark.method import Mesh, Method, Observation, Prediction
from phspd.errors import PhspdError
from phspd.geometry.camera import Camera, nominal_intrinsics
from phspd.polarization.image import analyse
from phspd.polarization.pictures import draw_normals
from phspd.storage.images import read_image, write_image
from phspd.storage.labels import LABELS_FILE, Labels, write_labels
from phspd.storage.normal_maps import Box, bounding_box, encode_normals
from phspd.storage.polarization_files import read_polarization


def observe_image(
    method: Method,
    files: Sequence[Path],
    intrinsics: Sequence[float] | None = None,
    box: Box | None = None,
    mask: Path | None = None,
) -> Observation:
    """From a colour picture, or the files of one polarization image, as the method needs.

    `intrinsics` are fx, fy, cx and cy. Like `box` and `mask`, they describe one polarizer channel.
    """
    if method.view == "color":
        if len(files) != 1:
            raise PhspdError(f"This method takes one colour picture, not {len(files)} files.")
        image = read_image(files[0], upright=True)
        height, width = image.shape[:2]
    else:
        image = analyse(read_polarization(files)).channels
        height, width = image.shape[1:]
    K = nominal_intrinsics(width, height)
    if intrinsics is not None:
        K[[0, 1, 0, 1], [0, 1, 2, 2]] = intrinsics
        if not (np.isfinite(K).all() and K[0, 0] > 0 and K[1, 1] > 0):
            raise PhspdError("The intrinsics must be finite, with focal lengths above zero.")
    if "joints2d" in method.given:
        raise PhspdError("This method needs keypoints beside the image. Use `phspd measure`.")
    if mask is None and "mask" in method.given:
        raise PhspdError("This method needs the person's mask. Give it with --mask FILE.")
    person = None if mask is None else read_person_mask(mask, (height, width))
    if box is not None:
        left, top, across, down = box
        if not (0 <= left < left + across <= width and 0 <= top < top + down <= height):
            raise PhspdError(f"The box must lie in the image, which is {width}x{height}.")
    elif person is not None:
        box = bounding_box(person)
    camera = Camera("image", method.view, "image", width, height, K)
    return Observation(camera, image, box, person)


def predict_image(method: Method, observation: Observation, out: Path) -> Prediction:
    """Write the normals, the body, the mesh and their pictures into `out`, which must be empty."""
    (found,) = method.predict([observation])
    if found.normals is not None:
        normals = on_the_person(np.nan_to_num(found.normals))
        if observation.mask is not None:
            normals *= observation.mask[..., None]
        write_image(out / "normals.png", encode_normals(normals))
        write_image(out / "normals_picture.png", draw_normals(normals))
    if found.betas is not None and found.pose is not None and found.transl is not None:
        body, parameters = method.run.body, (found.betas, found.pose, found.transl)
        posed = body(*(torch.tensor(values, dtype=torch.float32) for values in parameters))
        found = replace(
            found,
            joints=posed.joints.numpy(),
            mesh=found.mesh or Mesh(posed.vertices.numpy(), body.faces.numpy()),
        )
        per_frame = (np.asarray(each)[None] for each in (found.pose, found.transl, found.joints))
        only = np.zeros(1, int), np.zeros(1), parameters[0], *per_frame, np.ones(1, bool)
        write_labels(out / LABELS_FILE, Labels(body.identity, *only))  # type: ignore[arg-type]
    if found.mesh is not None:
        for suffix in ("ply", "obj", "glb"):
            write_mesh(out / f"mesh.{suffix}", found.mesh)
        write_image(out / "sides.png", draw_sides(found.mesh))
        grey = (255 * observation.channels.mean(axis=0).clip(0, 1)).astype(np.uint8)
        write_image(out / "overlay.png", draw_overlay(observation.camera, grey, *found.mesh))
    return found
