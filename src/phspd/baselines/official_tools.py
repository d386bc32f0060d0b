"""The released programs of the rivals: what each reads, and what its results mean."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from phspd.benchmark.checks import are_finite, shaped
from phspd.benchmark.clothed.mesh_files import read_obj
from phspd.benchmark.submission import Mesh
from phspd.errors import PhspdError, manual_page
from phspd.storage.arrays import read_arrays
from phspd.storage.frame_files import child
from phspd.unpickling import read_pickle

_NOMINAL_WIDTH_M = 2.0
_HMD_FOCAL_PER_WIDTH = 1000 / 448
_PAMIR_WIDTH = 10 * 512 / 5000
_Y_UP_TO_CAMERA = np.array([1, -1, -1])


class Output(NamedTuple):
    """In metres, with x right, y down and z along the ray through the middle of the crop."""

    width_m: float
    """Of the crop, at the origin."""
    mesh: Mesh | None = None
    parameters: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None
    """Betas, pose and transl of the neutral SMPL."""


class Tool(NamedTuple):
    title: str
    pixels: int
    room: float
    """The crop's side, as a multiple of the person's longer side."""
    image: str
    """In these names, {} is the frame's number."""
    results: tuple[str, ...]
    """The best first."""
    read: Callable[[Path], Output]
    mask: str | None = None
    rectangle: str | None = None


def _read_depthhuman(path: Path) -> Output:
    """Its axes are row, column and depth, and every pixel has a vertex, used or not."""
    vertices, faces = read_obj(path)
    used, faces = np.unique(faces, return_inverse=True)
    vertices = vertices[used][:, [1, 0, 2]] - [1, 1, 0]
    return Output(_NOMINAL_WIDTH_M, Mesh(vertices, faces.reshape(-1, 3)[:, ::-1]))


def _read_hmd(path: Path) -> Output:
    vertices, faces = read_obj(path)
    distance = float(vertices[:, 2].mean())
    return Output(distance / _HMD_FOCAL_PER_WIDTH, Mesh(vertices - [0, 0, distance], faces))


def _read_pifu(path: Path) -> Output:
    """It has no metric scale, and its cube is two units wide."""
    vertices, faces = read_obj(path)
    return Output(_NOMINAL_WIDTH_M, Mesh(vertices * _Y_UP_TO_CAMERA * _NOMINAL_WIDTH_M / 2, faces))


def _read_pamir(path: Path) -> Output:
    vertices, faces = read_obj(path)
    stored = read_pickle(parameters := child(path.parent, f"{path.stem}_smplparams.pkl"))
    try:
        units_per_metre = float(np.ravel(stored["body_scale"])[0])
        if not 0 < units_per_metre < np.inf:
            raise ValueError
    except (LookupError, TypeError, ValueError) as error:
        raise PhspdError(f"{parameters} has no valid body_scale. Run PaMIR again.") from error
    mesh = Mesh(vertices * _Y_UP_TO_CAMERA / units_per_metre, faces)
    return Output(_PAMIR_WIDTH / units_per_metre, mesh)


def _read_parameters(path: Path) -> Output:
    """HMR's `theta`, or SPIN's `camera`, `pose` and `betas`, with or without a batch axis."""
    arrays = {name: values.ravel() for name, values in read_arrays(path).items()}
    try:
        if "theta" in arrays:
            parts = np.split(shaped("theta", arrays["theta"], (85,)), [3, 75])
            arrays = dict(zip(("camera", "pose", "betas"), parts, strict=True))
        if not {"camera", "pose", "betas"} <= arrays.keys():
            raise ValueError("it needs 'theta', or 'camera', 'pose' and 'betas'")
        sizes = {"camera": 3, "pose": 216 if arrays["pose"].size > 72 else 72, "betas": 10}
        camera, pose, betas = (shaped(name, arrays[name], (n,)) for name, n in sizes.items())
        if not are_finite(np.r_[camera, pose, betas]).all() or camera[0] <= 0:
            raise ValueError("its values must be finite, and the camera's scale above zero")
        if pose.size > 72:
            pose = Rotation.from_matrix(pose.reshape(24, 3, 3)).as_rotvec()
    except ValueError as error:
        raise PhspdError(
            f"{path} is not a body: {error}. See {manual_page('clothed-shape.md')}."
        ) from error
    return Output(2 / float(camera[0]), None, (betas, pose.reshape(24, 3), np.r_[camera[1:], 0]))


TOOLS = {
    "depthhuman": Tool(
        "DepthHuman",
        256,
        1.2,
        "{}_img_resize.jpg",
        ("{}_0_regress_depth.obj", "{}_0_detail_depth.obj"),
        _read_depthhuman,
        mask="{}_depth.npy",
    ),
    "hmd": Tool("HMD", 224, 224 / 150, "{}.png", ("{}/0000_mesh_v.obj", "{}_mesh.obj"), _read_hmd),
    "pifu": Tool("PIFu", 512, 1.15, "{}.png", ("result_{}.obj",), _read_pifu, "{}_mask.png"),
    "pifuhd": Tool(
        "PIFuHD",
        1024,
        1.15,
        "{}.png",
        ("result_{}_512.obj", "result_{}_256.obj"),
        _read_pifu,
        rectangle="{}_rect.txt",
    ),
    "pamir": Tool("PaMIR", 512, 1.2, "{}.png", ("{}.obj",), _read_pamir, "{}_mask.png"),
    "hmr": Tool("HMR", 224, 224 / 150, "{}.png", ("{}.npz",), _read_parameters),
    "spin": Tool("SPIN", 224, 1.2, "{}.png", ("{}.npz",), _read_parameters),
}
