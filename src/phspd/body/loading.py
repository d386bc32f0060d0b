"""Load the open body, or a user's SMPL model."""

import hashlib
import zipfile
import zlib
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from phspd.body.model import Body, SkinnedPoints
from phspd.body.skeleton import PARENTS
from phspd.errors import PhspdError
from phspd.unpickling import Inert, read_pickle

OPEN_BODY_PATH = Path(__file__).parent / "assets" / "open_body.npz"
OPEN_BODY_NAME = "open"
MAX_MODEL_BYTES = 1 << 30
_REQUIRED = ("v_template", "shapedirs", "J_regressor", "weights", "kintree_table", "f")
_KEYS = (*_REQUIRED, "posedirs")
_OTHER_MODELS = {52: "SMPL+H", 55: "SMPL-X", 16: "MANO", 5: "FLAME"}
_REMEDY = "Give an SMPL model, such as basicmodel_neutral_lbs_10_207_0_v1.1.0.pkl."


def load_body(path: Path | None = None) -> Body:
    """Load an SMPL .pkl (1.0 or 1.1) or .npz, in float32 on the CPU. None is the open body."""
    if path is None:
        return _open_body()
    return _build("smpl", _read_arrays(Path(path)))


def body_for_labels(body_model: str, path: Path | None = None) -> Body:
    """The body that labels name in `body_model`. Any other is refused: betas do not carry over."""
    body = load_body(path)
    name, _, digest = body_model.partition(":")
    if digest == body.digest:
        return body
    if name != OPEN_BODY_NAME:
        remedy = "Give the model file that they were made with, as --body FILE."
    elif path is not None:
        remedy = "Leave out --body."
    else:
        remedy = "Use the release of phspd that made them, or annotate the take again."
    raise PhspdError(
        f"The labels are for the body {body_model}, but {path or 'the open body'} is "
        f"{body.identity}, and a shape means nothing on another body. {remedy}"
    )


@cache
@torch.inference_mode(False)  # Whoever calls first, later callers may need gradients.
def _open_body() -> Body:
    return _build(OPEN_BODY_NAME, _read_arrays(OPEN_BODY_PATH))


def _read_arrays(path: Path) -> dict[str, np.ndarray]:
    if zipfile.is_zipfile(path):
        stored = _read_npz(path)
    else:
        stored = read_pickle(path, ("chumpy", "scipy.sparse"), MAX_MODEL_BYTES)
    missing = [key for key in _REQUIRED if not isinstance(stored, dict) or key not in stored]
    if missing:
        raise PhspdError(f"{path} is not a body model: it lacks {', '.join(missing)}. {_REMEDY}")
    try:
        arrays = {key: _dense(stored[key]) for key in _KEYS if key in stored}
        _check(arrays)
    except (ValueError, TypeError, LookupError) as error:
        raise PhspdError(f"{path} is not a usable SMPL model: {error}. {_REMEDY}") from error
    return arrays


def _read_npz(path: Path) -> dict[str, np.ndarray]:
    try:
        with np.load(path) as archive:
            if sum(member.file_size for member in archive.zip.infolist()) > MAX_MODEL_BYTES:
                raise ValueError(f"it unpacks to over {MAX_MODEL_BYTES >> 20} MB")
            return {key: archive[key] for key in _KEYS if key in archive}
    except (ValueError, OSError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise PhspdError(f"{path} cannot be read as plain arrays: {error}. {_REMEDY}") from error


def _dense(value: Any) -> np.ndarray:
    """A float32 array, from an array, a chumpy object or a sparse matrix."""
    if not isinstance(value, Inert):
        return np.ascontiguousarray(value, np.float32)
    state = value.state
    if value.class_name.startswith("chumpy"):
        return np.ascontiguousarray(state["x"], np.float32)
    shape = state.get("_shape") or state["shape"]
    if 4 * np.prod(shape, dtype=float) > MAX_MODEL_BYTES:
        raise ValueError(f"it has a sparse matrix of shape {shape}")
    if "indptr" in state:
        outer = np.arange(len(state["indptr"]) - 1).repeat(np.diff(state["indptr"]))
        where = (state["indices"], outer)[:: 1 if "csc" in value.class_name else -1]
    else:
        where = state.get("coords") or (state["row"], state["col"])
    dense = np.zeros(shape, np.float32)
    np.add.at(dense, where, state["data"].astype(np.float32))
    return dense


def _check(arrays: dict[str, np.ndarray]) -> None:
    joints, vertices = arrays["kintree_table"].shape[-1], len(arrays["v_template"])
    if joints != len(PARENTS):
        likely = f", so it is probably {_OTHER_MODELS[joints]}" if joints in _OTHER_MODELS else ""
        raise ValueError(f"it has {joints} joints where SMPL has 24{likely}")
    shapes = {
        "v_template": (vertices, 3),
        "shapedirs": (vertices, 3, max(1, arrays["shapedirs"].shape[-1])),
        "posedirs": (vertices, 3, 207),
        "J_regressor": (24, vertices),
        "weights": (vertices, 24),
        "kintree_table": (2, 24),
        "f": (max(1, len(arrays["f"])), 3),
    }
    for key, values in arrays.items():
        if values.shape != shapes[key]:
            raise ValueError(f"{key} has shape {values.shape}, not {shapes[key]}")
        if not np.isfinite(values).all():
            raise ValueError(f"{key} has values that are not finite")
    if tuple(arrays["kintree_table"][0, 1:]) != PARENTS[1:]:
        raise ValueError("its joints are not linked as SMPL's are")
    if arrays["f"].min() < 0 or arrays["f"].max() >= vertices:
        raise ValueError("its faces name vertices that it does not have")
    if not np.allclose(arrays["weights"].sum(1), 1, atol=0.01):
        raise ValueError("its skin weights do not sum to 1")
    height = np.ptp(arrays["v_template"][:, 1])
    if not 0.3 < height < 3:
        raise ValueError(f"it is {height:.3g} tall, so it is not in metres with y up")


def _build(name: str, arrays: dict[str, np.ndarray]) -> Body:
    if "posedirs" in arrays and not arrays["posedirs"].any():
        del arrays["posedirs"]
    del arrays["kintree_table"]  # The same in every model, but for how the root is marked.
    digest = hashlib.sha256()
    for key in sorted(arrays):
        digest.update(arrays[key].data)
    tensors = {key: torch.from_numpy(values) for key, values in arrays.items()}
    template, shapedirs, regressor = (tensors[k] for k in _REQUIRED[:3])
    return Body(
        name=name,
        digest=digest.hexdigest()[:16],
        mesh=SkinnedPoints(template, shapedirs, tensors.get("posedirs"), tensors["weights"]),
        faces=tensors["f"].long(),
        joint_template=regressor @ template,
        joint_shapedirs=torch.tensordot(regressor, shapedirs, 1),
    )
