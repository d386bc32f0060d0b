import numpy as np
import pytest

from phspd.body.loading import OPEN_BODY_PATH, load_body
from phspd.geometry.mesh import mesh_edges, split_long_edges


@pytest.fixture(scope="session")
def open_arrays():
    with np.load(OPEN_BODY_PATH) as stored:
        return {k: v if v.dtype.kind == "i" else v.astype(float) for k, v in stored.items()}


@pytest.fixture(scope="session")
def smpl_arrays(open_arrays):
    """A stand-in for a licensed SMPL: its sizes, pose correctives and another vertex order."""
    rng = np.random.default_rng(0)
    template, faces = open_arrays["v_template"], open_arrays["f"]
    jittered = template + rng.normal(0, 1e-6, template.shape)
    edges, _ = mesh_edges(faces)
    lengths = np.sort(np.linalg.norm(np.diff(jittered[edges], axis=1)[:, 0], axis=1))
    split, faces = split_long_edges(jittered, faces, lengths[len(template) - 6890 - 1])
    order = rng.permutation(6890)

    def refined(values):
        return np.r_[values, values[split].mean(1)][order]

    regressor = np.pad(open_arrays["J_regressor"], ((0, 0), (0, len(split))))[:, order]
    return {
        "v_template": refined(template),
        "shapedirs": refined(open_arrays["shapedirs"][..., :10]),
        "posedirs": rng.normal(0, 0.001, (6890, 3, 207)).astype(np.float32),
        "weights": refined(open_arrays["weights"]),
        "J_regressor": regressor,
        "kintree_table": open_arrays["kintree_table"].astype(np.uint32),
        "f": np.argsort(order)[faces].astype(np.uint32),
    }


@pytest.fixture(scope="session")
def smpl_file(smpl_arrays, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "SMPL_NEUTRAL.npz"
    np.savez(path, **smpl_arrays)
    return path


@pytest.fixture(scope="session", params=["open", "smpl"])
def any_body(request, smpl_file):
    return load_body(None if request.param == "open" else smpl_file)
