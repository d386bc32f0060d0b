import io
import pickle
import struct
import sys
import types

import numpy as np
import pytest
import scipy.sparse
import torch

from phspd.body.loading import body_for_labels, load_body
from phspd.errors import PhspdError


class Python2Pickler(pickle._Pickler):
    """Writes bytes as Python 2 wrote `str`."""

    def save_bytes(self, value):
        self.write(pickle.BINSTRING + struct.pack("<i", len(value)) + value)

    dispatch = pickle._Pickler.dispatch | {bytes: save_bytes}


def released_pickle(arrays, monkeypatch):
    """The bytes of a model as its authors saved it, with the module names of that time."""
    module = types.ModuleType("chumpy.ch")
    module.Ch = type("Ch", (), {"__module__": "chumpy.ch"})
    shapedirs = module.Ch()
    shapedirs.__dict__.update(x=arrays["shapedirs"], _dirty_vars=set(), _itr=None)
    regressor = scipy.sparse.csc_matrix(arrays["J_regressor"])
    model = arrays | {"shapedirs": shapedirs, "J_regressor": regressor, "bs_style": b"lbs"}
    with monkeypatch.context() as patch, io.BytesIO() as file:
        patch.setitem(sys.modules, "chumpy", module)
        patch.setitem(sys.modules, "chumpy.ch", module)
        Python2Pickler(file, 2).dump(model)
        content = file.getvalue()
    return content.replace(b"numpy._core.", b"numpy.core.").replace(b"e._csc\n", b"e.csc\n")


def test_a_released_pickle_loads_without_chumpy(smpl_arrays, smpl_file, tmp_path, monkeypatch):
    path = tmp_path / "modèle 1.0.PKL"
    path.write_bytes(released_pickle(smpl_arrays, monkeypatch))
    body = load_body(path)
    assert body.identity == load_body(smpl_file).identity
    assert (len(body.mesh.template), len(body.faces)) == (6890, 13776)
    np.testing.assert_allclose(body.mesh.shapedirs, smpl_arrays["shapedirs"], atol=1e-7)
    assert "chumpy" not in sys.modules


def test_all_300_components_of_version_1_1_are_kept(open_arrays, tmp_path, monkeypatch):
    shapedirs = np.tile(open_arrays["shapedirs"][..., :10].astype(np.float32), 30)
    path = tmp_path / "model.pkl"
    path.write_bytes(released_pickle(open_arrays | {"shapedirs": shapedirs}, monkeypatch))
    body = load_body(path)
    torch.testing.assert_close(
        body.rest_joints(torch.eye(300)[290]), load_body().rest_joints(torch.ones(1))
    )


@pytest.mark.parametrize("layout", ["csc_matrix", "csr_matrix", "coo_matrix", "csc_array"])
def test_a_model_saved_again_by_python_3_is_the_same_body(open_arrays, tmp_path, layout):
    regressor = getattr(scipy.sparse, layout)(open_arrays["J_regressor"])
    path = tmp_path / "model.pkl"
    path.write_bytes(pickle.dumps(open_arrays | {"J_regressor": regressor}))
    assert load_body(path).digest == load_body().digest


@pytest.mark.parametrize(
    ("key", "change", "cause"),
    [
        ("kintree_table", lambda _: np.zeros((2, 55)), "probably SMPL-X"),
        ("kintree_table", lambda _: np.zeros((2, 52)), r"probably SMPL\+H"),
        ("kintree_table", lambda table: table[:, ::-1], "not linked"),
        ("v_template", lambda vertices: 1000 * vertices, "not in metres"),
        ("v_template", lambda vertices: vertices * np.nan, "not finite"),
        ("v_template", lambda _: np.array("text"), "not a usable SMPL"),
        ("shapedirs", lambda directions: directions[1:], "shapedirs has shape"),
        ("weights", lambda weights: 2 * weights, "do not sum to 1"),
        ("f", lambda faces: faces + 1, "faces name vertices"),
        ("f", lambda _: np.array([{}]), "plain arrays"),
    ],
)
def test_a_wrong_model_is_refused_with_the_cause(open_arrays, tmp_path, key, change, cause):
    np.savez(tmp_path / "model.npz", **open_arrays | {key: change(open_arrays[key])})
    with pytest.raises(PhspdError, match=rf"model\.npz.*{cause}"):
        load_body(tmp_path / "model.npz")


@pytest.mark.parametrize(
    "content", [b"", b"<html>Sign in</html>", pickle.dumps([1]), pickle.dumps({"betas": 1})]
)
def test_a_file_that_is_no_model_is_refused(tmp_path, content):
    (tmp_path / "model.pkl").write_bytes(content)
    with pytest.raises(PhspdError, match=r"model\.pkl"):
        load_body(tmp_path / "model.pkl")


def test_a_missing_file_a_folder_and_a_cut_download_are_refused(tmp_path, smpl_file):
    (tmp_path / "cut.npz").write_bytes(smpl_file.read_bytes()[:100_000])
    for path in (tmp_path / "absent.pkl", tmp_path, tmp_path / "cut.npz"):
        with pytest.raises(PhspdError, match=path.name):
            load_body(path)


def test_labels_get_only_the_body_that_they_name(smpl_file):
    ours, theirs = load_body().identity, load_body(smpl_file).identity
    assert body_for_labels(ours, None).identity == ours
    assert body_for_labels(theirs, smpl_file).identity == theirs
    with pytest.raises(PhspdError, match="as --body FILE"):
        body_for_labels(theirs, None)
    with pytest.raises(PhspdError, match="Leave out --body"):
        body_for_labels(ours, smpl_file)
    with pytest.raises(PhspdError, match="annotate the take again"):
        body_for_labels("open:0123", None)
