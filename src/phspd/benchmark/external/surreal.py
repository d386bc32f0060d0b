"""SURREAL (Varol et al., CVPR 2017), with HumanSfP's subset and its synthesis of polarization."""

import zlib
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import torch
from scipy.spatial.transform import Rotation

from phspd.benchmark.external.sources import listing_digest, read_mat, validation_subjects
from phspd.benchmark.packing import pack_dataset
from phspd.body.loading import load_body
from phspd.body.skeleton import JOINT_NAMES, mirrored_order
from phspd.errors import PhspdError
from phspd.geometry.camera import Camera
from phspd.geometry.mesh import unit
from phspd.simulation.polarized import NOTHING, render_channels
from phspd.simulation.view import LUMINANCE
from phspd.storage.dataset.frames import Frame, Label, View
from phspd.storage.dataset.records import About, Manifest, Pack, TakeInfo
from phspd.storage.dataset.writer import TakeWriter

RUN, STEP, FPS = "run1", 20, 30
ABOUT = About(
    name="SURREAL",
    description=f"Every {STEP}th frame of {RUN}, mirrored, with synthesized polarization.",
    creator="Varol et al., Learning from Synthetic Humans, CVPR 2017",
    license="SURREAL's own terms",
    labels="The labels are those that its authors rendered from.",
)
_K = np.array([[600.0, 0, 159.5], [0, 600, 119.5], [0, 0, 1]])
_POLAR = Camera("polar", "polarization", "camera", 320, 240, _K)
_COLOR = Camera("color", "color", "camera", 320, 240, _K)
# SURREAL's own camera is a reflection. With its frames mirrored it is this rotation.
_R_CAMERA_WORLD = Rotation.from_matrix([[0, 0, 1], [0, 1, 0], [-1, 0, 0]])
_INFO_SUFFIX = "_info.mat"
_body = lru_cache(maxsize=1)(load_body)


class _Clip(NamedTuple):
    stem: Path
    info: TakeInfo
    body: Path | None

    def file(self, suffix: str) -> Path:
        return self.stem.with_name(self.stem.name + suffix)


def import_surreal(
    source: Path,
    out: Path,
    body: Path | None = None,
    workers: int | None = None,
    show_progress: bool = False,
) -> Manifest:
    """Each clip becomes a take. Labels need `body`, an SMPL model; normals do not."""
    root = next((p for p in (source / "data/cmu", source / "cmu") if p.is_dir()), source).absolute()
    pattern = f"{RUN}/*/[!.]*{_INFO_SUFFIX}"
    train, test = (sorted((root / part).glob(pattern)) for part in ("train", "test"))
    if not train + test:
        raise PhspdError(f"{root} has no train/{RUN} or test/{RUN}. Give SURREAL's cmu folder.")
    held_out = validation_subjects(set(map(_subject, train)) - set(map(_subject, test)))
    parts = {file: "validation" if _subject(file) in held_out else "train" for file in train}
    model, clips = "" if body is None else load_body(body).identity, {}
    for file, part in (parts | dict.fromkeys(test, "test")).items():
        stem = file.with_name(file.name.removesuffix(_INFO_SUFFIX))
        name, details = f"{file.parts[-4]}/{stem.name}", {"part": part}
        info = TakeInfo(name, _subject(file), "surreal", body_model=model, details=details)
        clips[name] = _Clip(stem, info, body and body.absolute())
    settings = {"files": listing_digest(root, train + test), "body": model}
    origin = "dataset import-surreal"
    return pack_dataset(out, origin, _pack, clips, ABOUT, settings, workers, show_progress)


def depth_normals(camera: Camera, depth: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """(H, W, 3) outward, and zero off the mask. No difference is taken across an edge."""
    points = np.where(mask[..., None], camera.pixel_rays * depth[..., None].astype(float), np.nan)
    tangents = []
    for axis in (0, 1):
        steps = np.diff(points, axis=axis, prepend=np.nan, append=np.nan)
        before, after = np.delete(steps, -1, axis), np.delete(steps, 0, axis)
        back, ahead = (np.linalg.norm(s, axis=-1, keepdims=True) for s in (before, after))
        before = np.where(np.isnan(back) | (back > 3 * ahead), 0, before)
        tangents.append(before + np.where(np.isnan(ahead) | (ahead > 3 * back), 0, after))
    return unit(np.cross(tangents[0], tangents[1])).astype(np.float32)


def _subject(info_file: Path) -> str:
    """The motion capture's subject: 01 in both 01_02 and ung_01_02."""
    return info_file.parent.name.removeprefix("ung_").rpartition("_")[0]


def _pack(dataset: Path, clip: _Clip) -> Pack:
    labels = _labels(clip)
    colors = _every_step(clip.file(".mp4"))
    numbers = [STEP * place for place in range(len(colors))]
    depths = read_mat(clip.file("_depth.mat"), [f"depth_{frame + 1}" for frame in numbers])
    parts = read_mat(clip.file("_segm.mat"), [f"segm_{frame + 1}" for frame in numbers])
    rng = np.random.default_rng(zlib.crc32(clip.info.name.encode()))
    with TakeWriter(dataset, clip.info) as writer:
        for frame, *images in zip(numbers, colors, depths, parts, strict=True):
            if any(image.shape[:2] != _COLOR.image_shape for image in images):
                raise PhspdError(f"{clip.stem} has images that are not 320x240. Download it again.")
            if labels is not None and frame >= len(labels.pose):
                raise PhspdError(f"{clip.file(_INFO_SUFFIX)} is cut short. Download it again.")
            color, depth, part = (np.ascontiguousarray(image[:, ::-1]) for image in images)
            if (mask := (part > 0) & (depth < 1000)).any():
                label = None if labels is None else Label(*(values[frame] for values in labels))
                writer.add(Frame(frame, frame / FPS, _views(color, depth, mask, rng), label))
    return writer.pack


def _views(
    color: np.ndarray, depth: np.ndarray, mask: np.ndarray, rng: np.random.Generator
) -> list[View]:
    normals, grey = depth_normals(_POLAR, depth, mask), color @ LUMINANCE / 255
    channels = render_channels(_POLAR, normals, grey, np.where(mask, 0, NOTHING), "paper", rng)
    return [View(_POLAR, channels, mask, normals), View(_COLOR, color, mask, normals)]


def _every_step(video: Path) -> list[np.ndarray]:
    try:
        with av.open(video) as container:
            frames = enumerate(container.decode(video=0))
            return [frame.to_ndarray(format="rgb24") for n, frame in frames if n % STEP == 0]
    except (av.FFmpegError, IndexError) as error:
        raise PhspdError(f"Cannot read {video} ({error}). Download it again.") from error


def _labels(clip: _Clip) -> Label | None:
    """Of every frame, in the mirrored camera's frame."""
    if clip.body is None:
        return None
    path = clip.file(_INFO_SUFFIX)
    pose, shape, joints, turn, place = read_mat(
        path, ("pose", "shape", "joints3D", "zrot", "camLoc")
    )
    try:
        pose, betas = pose.reshape(72, -1).T.reshape(-1, 24, 3).copy(), shape.reshape(10, -1).T
        world = joints.reshape(3, 24, len(pose)).T - place.reshape(3)
    except ValueError as error:
        raise PhspdError(f"{path} does not have SURREAL's shapes. Download it again.") from error
    upright = Rotation.from_euler("XZ", [np.pi / 2, turn.flat[0]])
    pose[:, 0] = (_R_CAMERA_WORLD * upright * Rotation.from_rotvec(pose[:, 0])).as_rotvec()
    joints = world[:, list(mirrored_order(JOINT_NAMES))] @ _R_CAMERA_WORLD.as_matrix().T
    pelvis = _body(clip.body).rest_joints(torch.tensor(betas, dtype=torch.float32))[:, 0]
    return Label(betas, pose, joints[:, 0] - pelvis.numpy(), joints)
