"""Files in the published layouts, made here: the real ones are not public."""

import os
import pickle
import shutil

import joblib
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from phspd.body.loading import OPEN_BODY_PATH
from phspd.errors import PhspdError
from phspd.storage.dataset.reader import Dataset
from phspd.storage.opening import open_take
from phspd.unpickling import read_pickle
from tests.storage.takes import save_image, save_phspd_root

SEQUENCE = "subject04_group2_time3"
RNG = np.random.default_rng(0)
BETAS, POSE, TRANSL, JOINTS = (
    RNG.normal(size=shape) for shape in [(1, 10), (1, 72), (1, 3), (24, 3)]
)
TURN = Rotation.from_rotvec([0.1, 0.4, 0])


@pytest.fixture
def run(cli, tmp_path):
    return lambda source, *options: cli(
        "dataset", "import", source, "--out", tmp_path / "out", "--workers", 0, *options
    )


def save_labels(root, sequence, frames, betas, pose, transl, joints):
    folder = root / "pose" / sequence
    folder.mkdir(parents=True)
    count = len(frames)
    tables = {
        "pose.txt": np.c_[frames, joints.reshape(count, -1)],
        "shape_smpl.txt": np.c_[frames, transl, betas, pose.reshape(count, -1)],
    }
    for name, table in tables.items():
        np.savetxt(folder / name, table, ["%d"] + ["%.7f"] * (table.shape[1] - 1))


def test_v1_keeps_its_published_labels_masks_and_images(data, tmp_path, run):
    root = save_phspd_root(tmp_path / "root", data / "phspd-v1")
    assert "no published labels" in run(root).err
    save_labels(root, SEQUENCE, [2], BETAS, POSE, TRANSL, JOINTS)
    assert run(root).code == 0
    dataset, take = Dataset(tmp_path / "out"), open_take(root)
    sample = dataset[0]
    assert dataset.index.loc[0, ["subject", "source", "group"]].tolist() == ["subject04", "v1", "2"]
    assert (sample.frame, sample.take.raw_frames) == (2, 3)
    for found, given in zip(sample.label, (BETAS, POSE, TRANSL, JOINTS), strict=True):
        np.testing.assert_allclose(found.ravel(), given.ravel(), atol=1e-6)
    assert np.array_equal(sample.polarization.image, take.read(take.rig["polar"], 2))
    assert np.array_equal(sample.color.image, take.read(take.rig["kinect2_color"], 2))
    assert np.argwhere(sample.main.mask)[[0, -1]].tolist() == [[20, 100], [21, 102]]
    np.testing.assert_allclose(sample.main.normals[100, 21], [-0.48, -0.6, -0.64], atol=1e-3)
    pixel, depth = take.rig["kinect1_depth"].project(sample.points)
    np.testing.assert_allclose([*pixel[0], *depth], [0, 0, 2.5], atol=0.01)

    assert "Takes built: 0. Up to date: 1" in run(root).out
    assert "reproduces the published joints" in run(root, "--body", OPEN_BODY_PATH).err
    assert len(Dataset(tmp_path / "out")) == 1


def test_v1_without_normals_has_them_fused_from_its_labels(small_take, tmp_path, cli, run):
    root = tmp_path / "root"
    with np.load(OPEN_BODY_PATH) as stored:
        model = dict(stored)
    np.savez(tmp_path / "male.npz", **model | {"shapedirs": model["shapedirs"][..., :10]})
    options = "--smpl", tmp_path / "male.npz", "--name", SEQUENCE
    exported = cli("export", small_take / "truth.npz", "--format", "phspd", "--out", root, *options)
    assert exported.code == 0, exported.err
    assert run(root, "--body", tmp_path / "male.npz").code == 0
    dataset = Dataset(tmp_path / "out")
    assert dataset.index[["has_normals", "has_mask", "has_points"]].all(axis=None)
    view = dataset[1].main
    assert view.normals[view.mask].any(axis=-1).mean() > 0.6
    assert dataset[1].take.body_model != "smpl:unknown"


def save_training_sequence(root, sequence, frames):
    def dump(folder, name, content):
        (root / folder / sequence).mkdir(parents=True, exist_ok=True)
        joblib.dump(content, root / folder / sequence / name, compress=3 * (frame % 2))

    mask = np.zeros((512, 512), np.uint8)
    mask[5:8, 30:32] = 1
    angles = np.full((3, 2, 2), [10_000 * np.pi / 6, 0]).astype(np.int16)
    for frame in frames:
        for name, bgr in [("polar0-45", (200, 150, 0)), ("polar90-135", (100, 50, 0))]:
            image = np.full((512, 512, 3), bgr, np.uint8)
            save_image(root / f"polar_images/{sequence}/{name}_{frame:04d}.jpg", image)
        save_image(root / f"color_images/{sequence}/color_{frame:04d}.jpg", image)
        for owner, joints in (("polar", JOINTS), ("color", TURN.apply(JOINTS) + 1)):
            save_image(root / f"{owner}_mask/{sequence}/mask_{frame:04d}.png", mask)
            dump(f"{owner}_normal", f"normal_{frame:04d}.pkl", [angles, 5, 8, 30, 32])
            dump(
                f"{owner}_pose",
                f"pose_{frame:04d}.pkl",
                (BETAS, POSE, TRANSL, joints, joints[:, :2]),
            )


class RunsCode:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_the_training_copies_import_one_after_the_other(data, tmp_path, run):
    first, second = tmp_path / "a/dataset1", tmp_path / "b/dataset2"
    save_training_sequence(first, SEQUENCE, [0, 1, 2])
    shutil.copyfile(data / "phspd-v1/CamParams0906.pkl", first / "CamParams0906.pkl")
    joblib.dump(RunsCode(tmp_path / "ran"), first / f"polar_pose/{SEQUENCE}/pose_0002.pkl")
    outcome = run(first.parent)
    assert "could run code" in outcome.err
    assert not (tmp_path / "ran").exists()

    save_training_sequence(second, SEQUENCE, [7])
    assert "intrinsic1028.pkl" in run(second).err
    lenses = {"polar": np.array([1800.0, 1800, 650, 550]), "azure_kinect_0_color": [1100] * 4}
    (second / "intrinsic1028.pkl").write_bytes(pickle.dumps(lenses))
    assert run(second).code == 0

    dataset = Dataset(tmp_path / "out")
    assert dataset.index[["source", "frame"]].to_numpy().tolist() == [
        ["v1", 0],
        ["v1", 1],
        ["v2", 7],
    ]
    lens = dataset[0].main.camera.K[[0, 1, 0, 1], [0, 1, 2, 2]]
    np.testing.assert_allclose(lens, [1109.29, 1108.83, 260.36, 274.56], atol=0.01)
    np.testing.assert_allclose(dataset[2].main.camera.K[:2], [[1024, 0, 256], [0, 1024, 256]])
    for sample in dataset:
        np.testing.assert_allclose(sample.main.image[:, 9, 9], [200, 150, 100, 50], atol=2)
        np.testing.assert_allclose(sample.color.image[9, 9], [0, 50, 100], atol=2)
        np.testing.assert_allclose(sample.label.joints, JOINTS, atol=1e-6)
        T = sample.color.camera.T_camera_world
        np.testing.assert_allclose(T[:3], np.c_[TURN.as_matrix(), [1, 1, 1]], atol=1e-5)
        for view in sample.views:
            assert view.box == (30, 5, 2, 3)
            np.testing.assert_allclose(view.normals[6, 31], [0, -0.5, -(0.75**0.5)], atol=1e-3)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("compress", [0, 3])
def test_joblibs_arrays_read_as_joblib_wrote_them(tmp_path, protocol, compress):
    arrays = [np.asfortranarray(JOINTS), np.arange(70_000, dtype=">i2"), np.zeros((0, 2)), POSE]
    joblib.dump({"arrays": arrays, "after": 5}, tmp_path / "a.pkl", compress, protocol)
    found = read_pickle(tmp_path / "a.pkl")
    assert found["after"] == 5
    assert all(map(np.array_equal, found["arrays"], arrays))
    joblib.dump(np.array([RunsCode(tmp_path / "ran")]), tmp_path / "b.pkl", compress, protocol)
    with pytest.raises(PhspdError):
        read_pickle(tmp_path / "b.pkl")
