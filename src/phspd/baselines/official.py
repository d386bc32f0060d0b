"""Scoring the rivals' released programs: write their inputs, then import their results."""

import os
import re
from pathlib import Path

import numpy as np
import torch
from msgspec import Struct
from scipy.spatial.transform import Rotation

from phspd.baselines.official_tools import TOOLS, Output, Tool
from phspd.benchmark.close_up import close_up
from phspd.benchmark.learned.crops import resample
from phspd.benchmark.method import Observation
from phspd.benchmark.predicting import observe
from phspd.benchmark.splits import select_part
from phspd.benchmark.submission import Header, Mesh, Prediction
from phspd.benchmark.submission_writer import SubmissionWriter
from phspd.benchmark.tasks import Given, Part, Task
from phspd.benchmark.versioned import read_versioned
from phspd.benchmark.views import view_of
from phspd.body.loading import load_body
from phspd.body.model import Body
from phspd.errors import PhspdError
from phspd.files import write_bytes, write_text
from phspd.geometry.camera import transform_points
from phspd.progress import progress
from phspd.simulation.stage import move_parameters
from phspd.storage.dataset.reader import Dataset
from phspd.storage.dataset.records import digest_of, record_bytes
from phspd.storage.dataset.sample import Sample
from phspd.storage.frame_files import visible_names
from phspd.storage.images import write_image

INPUTS_FILE = "official.json"
INPUTS_VERSION = 1
_NUMBER = re.compile(r"\d+")


class Crop(Struct, frozen=True):
    take: str
    frame: int
    middle: tuple[float, float]
    """x/z and y/z of the ray through its middle, in the colour camera."""
    span: float
    """Its width at a depth of 1."""


class Inputs(Struct, frozen=True):
    """official.json. An image's number is its place in `crops`."""

    version: int
    tool: str
    dataset: str
    body_models: tuple[str, ...]
    crops: list[Crop]


def write_inputs(
    tool: str,
    dataset: Path,
    out: Path,
    *,
    part: Part = "test",
    split: Path | None = None,
    show_progress: bool = False,
) -> int:
    """Write the colour crops that one of `TOOLS` expects, and return their number.

    `out` must be new or empty, or hold the same work unfinished, which then goes on.
    """
    chosen, frames = _named(tool), select_part(Dataset(dataset), part, split)
    frames = frames.subset(frames.index["has_color"])
    if not len(frames):
        raise PhspdError(f"The {part} part of {dataset} has no colour images. Choose another.")
    bodies = {frames.takes[take].body_model for take in set(frames.index["take"])}
    crops = [_describe_crop(chosen, frames[number]) for number in range(len(frames))]
    _claim(out, Inputs(INPUTS_VERSION, tool, frames.fingerprint, tuple(sorted(bodies)), crops))
    with progress("Cropping", len(crops), show_progress) as advance:
        for number, crop in enumerate(crops):
            if not (out / chosen.image.format(stem := f"{number:06d}")).exists():
                _write_crop(
                    chosen, observe(frames[number], "color", _given(chosen)), crop, out, stem
                )
            advance(1)
    return len(crops)


def import_results(
    inputs: Path,
    results: Path,
    out: Path,
    *,
    name: str | None = None,
    body: Path | None = None,
    show_progress: bool = False,
) -> int:
    """Make a submission from the tool's files anywhere under `results`. Returns its frames.

    An interrupted import of the same files goes on. HMR and SPIN need `body`, the neutral SMPL.
    """
    if not (inputs / INPUTS_FILE).is_file():
        raise PhspdError(
            f"{inputs} has no {INPUTS_FILE}. Give the folder that `phspd official inputs` wrote."
        )
    record = read_versioned(inputs / INPUTS_FILE, Inputs, INPUTS_VERSION)
    tool = _named(record.tool)
    files = _find_results(tool, results, len(record.crops))
    model = _neutral_body(tool, body) if tool.results[0].endswith(".npz") else None
    is_labels_body = model is not None and record.body_models == (model.identity,)
    tasks: tuple[Task, ...] = ("pose", "shape") if is_labels_body else ("pose",) if model else ()
    header = Header(
        method=name or f"{tool.title} (official)",
        tasks=(*tasks, "surface"),
        view="color",
        given=_given(tool),
        body_model=record.body_models[0] if is_labels_body else "",
        dataset=record.dataset,
        details={
            "results": digest_of([(f.stat().st_size, f.stat().st_mtime_ns) for f in files])[:16]
        },
    )
    with (
        SubmissionWriter(out, header, resume=True) as writer,
        progress("Importing", len(files), show_progress) as advance,
    ):
        for crop, file in zip(record.crops, files, strict=True):
            if (crop.take, crop.frame) not in writer.done:
                prediction = _in_camera(tool.read(file), crop, model, is_labels_body)
                writer.add(crop.take, crop.frame, prediction)
            advance(1)
    return len(files)


def _named(tool: str) -> Tool:
    if tool not in TOOLS:
        raise PhspdError(f"There is no official '{tool}'. Choose from: {', '.join(TOOLS)}.")
    return TOOLS[tool]


def _given(tool: Tool) -> tuple[Given, ...]:
    return ("box", "mask") if tool.mask else ("box",)


def _describe_crop(tool: Tool, sample: Sample) -> Crop:
    view = view_of(sample, "color")
    if view.box is None or not min(view.box[2:]):
        raise PhspdError(
            f"Frame {sample.frame} of '{sample.take.name}' has no box round the person in its "
            "colour view. Choose another dataset."
        )
    left, top, width, height = view.box
    corners = view.camera.rays(np.array([[left, top], [left + width, top + height]]) - 0.5)
    (x, y, _), span = corners.mean(axis=0).tolist(), float(np.ptp(corners, axis=0).max())
    return Crop(sample.take.name, sample.frame, (x, y), tool.room * span)


def _claim(out: Path, inputs: Inputs) -> None:
    path = out / INPUTS_FILE
    if path.is_file() and read_versioned(path, Inputs, INPUTS_VERSION) == inputs:
        return
    if out.is_file() or visible_names(out):
        raise PhspdError(
            f"{out} holds other files, and will not be overwritten. Give a new folder."
        )
    write_bytes(path, record_bytes(inputs))


def _write_crop(tool: Tool, seen: Observation, crop: Crop, folder: Path, stem: str) -> None:
    """The image comes last, so a frame that has one is complete."""
    corners = np.array([*crop.middle, 1]) + np.outer([-0.5, 0.5], [crop.span, crop.span, 0])
    camera = close_up(seen.camera, corners, tool.pixels, room=1)
    if tool.mask and seen.mask is not None:
        mask = (resample(seen.mask, seen.camera, camera)[..., 0] > 0.5) * np.uint8(255)
        write = np.save if tool.mask.endswith(".npy") else write_image
        write(folder / tool.mask.format(stem), mask)
    if tool.rectangle:
        write_text(folder / tool.rectangle.format(stem), f"0 0 {tool.pixels} {tool.pixels}\n")
    image = resample(seen.channels.transpose(1, 2, 0), seen.camera, camera)
    write_image(folder / tool.image.format(stem), (255 * image).round().astype(np.uint8))


def _find_results(tool: Tool, folder: Path, count: int) -> list[Path]:
    """One file for each image, whatever the letter case and the padding of numbers."""

    def plain(name: str) -> str:
        return _NUMBER.sub(lambda digits: digits[0].lstrip("0") or "0", name.lower())

    found: dict[str, list[Path]] = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for path in (Path(parent, name) for name in names):
            for key in (path.name, f"{path.parent.name}/{path.name}"):
                found.setdefault(plain(key), []).append(path)
    matches = [
        next(filter(None, (found.get(plain(each.format(number))) for each in tool.results)), [])
        for number in range(count)
    ]
    if missing := [number for number, paths in enumerate(matches) if not paths]:
        example = tool.results[0].format(f"{missing[0]:06d}")
        raise PhspdError(
            f"{folder} has no result for {len(missing)} of {count} images, such as {example}. "
            f"Run {tool.title} on them: a submission must have every frame."
        )
    if twins := next((paths for paths in matches if len(paths) > 1), None):
        raise PhspdError(
            f"{twins[0]} and {twins[1]} are results for the same image. Give one run's folder."
        )
    return [paths[0] for paths in matches]


def _neutral_body(tool: Tool, path: Path | None) -> Body:
    if path is None:
        raise PhspdError(
            f"{tool.title}'s parameters are the neutral SMPL's, and mean nothing on another body. "
            "Give that model's file with --body."
        )
    return load_body(path)


def _in_camera(output: Output, crop: Crop, body: Body | None, as_parameters: bool) -> Prediction:
    """The tools take the crop's middle for the optical axis, so their result is turned onto it."""
    ray = np.array([*crop.middle, 1])
    T_camera_crop = np.eye(4)
    T_camera_crop[:3, :3] = Rotation.align_vectors(ray, [0, 0, 1])[0].as_matrix()
    T_camera_crop[:3, 3] = ray * output.width_m / crop.span
    if output.mesh is not None:
        vertices = transform_points(T_camera_crop, output.mesh.vertices.astype(np.float32))
        return Prediction(mesh=Mesh(vertices, output.mesh.faces))

    assert body is not None and output.parameters is not None
    betas, pose, transl = (torch.tensor(each, dtype=torch.float32) for each in output.parameters)
    pelvis = body.rest_joints(betas)[0].numpy()
    moved = move_parameters(T_camera_crop, pose[None].numpy(), transl[None].numpy(), pelvis)
    pose, transl = (torch.tensor(each[0], dtype=torch.float32) for each in moved)
    if as_parameters:
        return Prediction(betas=betas.numpy(), pose=pose.numpy(), transl=transl.numpy())
    posed = body(betas, pose, transl)
    mesh = Mesh(posed.vertices.numpy(), body.faces.numpy())
    return Prediction(joints=posed.joints.numpy(), mesh=mesh)
