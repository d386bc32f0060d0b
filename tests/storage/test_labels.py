import zipfile
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest

from phspd.errors import PhspdError
from phspd.storage.labels import Labels, read_labels, write_labels

STORED = Path(__file__).parents[1] / "stored"


def make_labels():
    rng = np.random.default_rng(0)
    return Labels(
        body_model="open:0123",
        frame=np.array([3, 4, 9]),
        time=1.7e9 + np.array([0.2, 0.267, 0.6]),
        betas=rng.normal(size=10),
        pose=rng.normal(size=(3, 24, 3)),
        transl=rng.normal(size=(3, 3)),
        joints=rng.normal(size=(3, 24, 3)),
        accepted=np.array([True, False, True]),
        up=np.array([0, -1, 0]),
        floor_height=0.0,
    )


def test_labels_survive_a_round_trip_and_open_with_numpy_alone(tmp_path):
    labels = make_labels()
    write_labels(tmp_path, labels, naked=np.ones(2))
    read = read_labels(tmp_path)
    assert (read.body_model, read.floor_height, read.seen) == ("open:0123", 0.0, None)
    np.testing.assert_array_equal(read.time, labels.time)
    for name in ("frame", "betas", "pose", "transl", "joints", "accepted", "up"):
        np.testing.assert_allclose(getattr(read, name), getattr(labels, name), rtol=1e-6)
    with np.load(tmp_path / "labels.npz") as stored:
        present = {field.name for field in fields(Labels)} - {"seen", "clothing"}
        assert set(stored) == present | {"version", "naked"}
    assert read.select(read.accepted).frame.tolist() == [3, 9]


def test_labels_of_format_1_still_open():
    labels = read_labels(STORED / "labels_v1.npz")
    assert labels.frame.tolist() == [3, 4, 9]
    np.testing.assert_allclose(labels.pose, make_labels().pose, rtol=1e-6)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"version": 2}, "Upgrade phspd"),
        ({"version": None}, "no valid format version"),
        ({"pose": None}, "lacks pose"),
        ({"transl": np.zeros((2, 3))}, "'transl' has shape"),
        ({"betas": np.zeros((3, 10))}, "'betas' is not one list"),
        ({"frame": [3, 3, 9]}, "do not rise"),
        ({"transl": np.full((3, 3), np.nan)}, "not finite"),
        ({"betas": np.array([{}])}, "plain arrays"),
    ],
)
def test_wrong_contents_are_refused(tmp_path, changes, cause):
    with np.load(STORED / "labels_v1.npz") as stored:
        arrays = {k: v for k, v in (dict(stored) | changes).items() if v is not None}
    np.savez(tmp_path / "labels.npz", **arrays)
    with pytest.raises(PhspdError, match=cause):
        read_labels(tmp_path)


def test_damaged_and_vast_files_are_refused(tmp_path):
    path = tmp_path / "labels.npz"
    with pytest.raises(PhspdError, match="There is no"):
        read_labels(tmp_path)
    path.write_bytes((STORED / "labels_v1.npz").read_bytes()[:900])
    with pytest.raises(PhspdError, match="damaged"):
        read_labels(path)
    with zipfile.ZipFile(path, "w") as archive, archive.open("pose.npy", "w") as member:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**11,)}
        np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(PhspdError, match="over 1 GB"):
        read_labels(path)


def test_a_failed_write_keeps_the_old_labels(tmp_path):
    write_labels(tmp_path, make_labels())
    with pytest.raises(ValueError, match="pickle"):
        write_labels(tmp_path, replace(make_labels(), body_model="new"), extra=np.array([{}]))
    assert read_labels(tmp_path).body_model == "open:0123"
    assert [path.name for path in tmp_path.iterdir()] == ["labels.npz"]
