"""A frame as the members of a tar: PNG or JPEG images, and .npy arrays."""

import gzip
import io
import re
from dataclasses import dataclass

import numpy as np
from numpy.lib.recfunctions import repack_fields

from phspd.storage.dataset.frames import Frame, Label, RecordedImage, View
from phspd.storage.dataset.records import ViewRecord
from phspd.storage.images import encode_image
from phspd.storage.normal_maps import bounding_box, box_slices, encode_normals

COMPRESSED_ARRAYS = ("events",)


@dataclass(frozen=True, eq=False)
class EncodedFrame:
    frame: int
    time: float
    label: Label | None
    views: list[ViewRecord]
    members: dict[str, bytes]


def encode_frame(frame: Frame) -> EncodedFrame:
    """The slow part of writing, which threads may share."""
    if not frame.views or not np.allclose(frame.views[0].camera.T_camera_world, np.eye(4)):
        raise ValueError("A frame's world must be the frame of its first view's camera.")
    records, members = [], dict[str, bytes]()
    for role, view in zip(roles([v.camera.kind for v in frame.views]), frame.views, strict=True):
        record, parts = _encode_view(view)
        records.append(record)
        members |= {f"{role}.{part}": content for part, content in parts.items()}
    for name, values in frame.arrays.items():
        members |= _encode_array(name, values)
    label = None if frame.label is None else frame.label.checked()
    return EncodedFrame(int(frame.frame), float(frame.time), label, records, members)


def roles(kinds: list[str]) -> list[str]:
    """What the views are called in the tar: polarization, color, color2, color3 and so on."""
    numbers = [kinds[: place + 1].count(kind) for place, kind in enumerate(kinds)]
    return [kind if n == 1 else f"{kind}{n}" for kind, n in zip(kinds, numbers, strict=True)]


def _encode_view(view: View) -> tuple[ViewRecord, dict[str, bytes]]:
    camera, parts, box = view.camera, _encode_image(view), None
    for layer in (view.mask, view.normals, view.confidence):
        if layer is not None and layer.shape[:2] != (camera.height, camera.width):
            raise ValueError(f"A layer of {camera.name} has the shape {layer.shape}.")
    if view.mask is not None or view.normals is not None:
        used = np.zeros((camera.height, camera.width), bool)
        if view.mask is not None:
            used |= view.mask
        if view.normals is not None:
            for axis in range(3):
                used |= view.normals[..., axis] != 0
        box = bounding_box(used) if used.any() else (0, 0, 1, 1)
        window = box_slices(box)
        if view.mask is not None:
            parts["mask.png"] = encode_image(view.mask[window] * np.uint8(255), ".png")
        if view.normals is not None:
            parts["normals.png"] = encode_image(encode_normals(view.normals[window]), ".png")
        if view.confidence is not None:
            levels = (view.confidence[window] * 255).round().astype(np.uint8)
            parts["confidence.png"] = encode_image(levels, ".png")
    return ViewRecord.of(camera, box), parts


def _encode_image(view: View) -> dict[str, bytes]:
    camera, image = view.camera, view.image
    if image is None:
        return {}
    if isinstance(image, RecordedImage):
        suffix = "png" if image.content.startswith(b"\x89PNG") else "jpg"
        return {f"{'mirrored' if image.mirrored else 'image'}.{suffix}": image.content}
    if camera.kind == "polarization" and image.shape == (4, camera.height, camera.width):
        return {"channels.png": encode_image(image.reshape(-1, camera.width), ".png")}
    if image.shape[:2] != camera.image_shape:
        raise ValueError(f"The image of {camera.name} has the shape {image.shape}.")
    return {"image.png": encode_image(image, ".png")}


def _encode_array(name: str, values: np.ndarray) -> dict[str, bytes]:
    if not re.fullmatch("[a-z0-9_]+", name):
        raise ValueError(f"'{name}' cannot name an array. Use a-z, 0-9 and _.")
    # The padding between a record's fields holds whatever was in memory.
    values = values.astype(np.float32) if name == "points" else repack_fields(values)
    content = io.BytesIO()
    np.save(content, values, allow_pickle=False)
    if name in COMPRESSED_ARRAYS:
        return {f"{name}.npy.gz": gzip.compress(content.getbuffer(), compresslevel=1, mtime=0)}
    return {f"{name}.npy": content.getvalue()}
