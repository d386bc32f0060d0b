import os
import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from phspd.body.loading import load_body
from phspd.errors import PhspdError, UnreadableFrameError
from phspd.storage.finding import find_takes
from phspd.storage.opening import open_take
from phspd.storage.phspd_images import read_jpeg_pair
from phspd.storage.phspd_labels import read_published_labels
from phspd.storage.rig_file import read_rig
from tests.storage.takes import save_phspd_root

SEQUENCE = "subject04_group2_time3"


@pytest.fixture(scope="module")
def root(data, tmp_path_factory):
    return save_phspd_root(tmp_path_factory.mktemp("phspd"), data / "phspd-v1")


@pytest.fixture
def own_root(root, tmp_path):
    return shutil.copytree(root, tmp_path / "root")


def test_the_released_calibration_places_the_kinects(data):
    rig = read_rig(data / "phspd-v1/CamParams0906.pkl")
    positions = [[1.006, -0.357, 2.257], [-0.873, -0.302, 1.976], [-2.192, -0.627, 3.686]]
    axes = [[-0.374, 0.049, 0.926], [0.429, -0.034, 0.903], [0.931, 0.2, 0.305]]
    for depth, position, axis in zip(rig.of_kind("depth"), positions, axes, strict=True):
        np.testing.assert_allclose(depth.position, position, atol=1e-3)
        np.testing.assert_allclose(depth.T_camera_world[2, :3], axis, atol=1e-3)
        T_color_depth = rig.sibling(depth, "color").T_camera_world @ depth.T_world_camera
        np.testing.assert_allclose(T_color_depth[:3, 3], [-0.052, 0, -0.006], atol=0.005)
    np.testing.assert_array_equal(rig["polar"].T_camera_world, np.eye(4))
    np.testing.assert_allclose(rig["polar"].distortion, [-0.061, 0.434, 0, 0, -3.032], atol=1e-3)


def test_images_are_unmirrored_and_polarization_is_a_mosaic(root):
    take = open_take(root)
    assert take.frames.tolist() == [0, 2, 10]
    assert take.metadata == {"subject": "subject04", "group": 2, "repetition": 3}
    assert take.depth(take.rig["kinect3_depth"], 10)[0, [0, -1]].tolist() == [2.5, 0]
    np.testing.assert_allclose(take.read(take.rig["kinect2_color"], 2)[0, 0], [255, 0, 0], atol=3)
    mosaic = take.read(take.rig["polar"], 2)
    assert mosaic.shape == (2048, 2448)
    np.testing.assert_allclose(mosaic[:2, :2], [[100, 150], [50, 200]], atol=2)
    with pytest.raises(UnreadableFrameError, match="color_0"):
        take.read(take.rig["kinect1_color"], 0)


def test_kinects_lag_by_half_a_frame(root):
    take = open_take(root)
    lag = take.label_times(take.frames) - take.view_times(take.rig["kinect1_depth"], take.frames)
    np.testing.assert_allclose(lag, 1 / 60)
    np.testing.assert_allclose(take.view_times(take.rig["polar"], take.frames), take.frames / 15)


def test_masks_and_normals_land_on_their_pixels(root):
    take = open_take(root)

    def marked(name):
        return np.argwhere(take.published_mask(take.rig[name], 2)).tolist()

    assert marked("polar") == [[row, column] for row in (20, 21) for column in (100, 101, 102)]
    assert marked("kinect2_color") == [[20, 100], [21, 101]]
    assert marked("kinect1_depth") == [[0, 0], [2, 511]]
    assert take.published_mask(take.rig["kinect3_color"], 2) is None
    normals = take.published_normals(take.rig["polar"], 2)
    assert np.argwhere(normals.any(axis=-1)).tolist() == [[100, 21]]
    np.testing.assert_allclose(normals[100, 21], [-0.48, -0.6, -0.64], atol=2e-4)
    assert take.published_labels() is None


def save_rows(path, frames, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = [" ".join(map(str, [frame, *row])) for frame, row in zip(frames, values, strict=True)]
    path.write_bytes("\r\n".join([*rows, ""]).encode())


def test_labels_are_joined_on_the_frame_and_name_their_body(own_root):
    body, folder = load_body(), own_root / "pose" / SEQUENCE
    smpl = np.random.default_rng(0).normal(0, 0.3, (3, 85)).astype(np.float32)
    transl, betas, pose = torch.tensor(smpl).split([3, 10, 72], dim=1)
    joints = body.skeleton(betas, pose.reshape(3, 24, 3), transl).joints.numpy()
    save_rows(folder / "shape_smpl.txt", [10, 0, 2], smpl)
    save_rows(folder / "pose.txt", [2, 10], joints[[2, 0]].reshape(2, 72))
    labels = open_take(own_root).published_labels()
    assert labels.frame.tolist() == [2, 10]
    np.testing.assert_array_equal(labels.betas, smpl[[2, 0], 3:13])
    taller = replace(body, joint_template=1.05 * body.joint_template)
    assert labels.pick_body([taller, body]) is body
    with pytest.raises(PhspdError, match="No body given"):
        labels.pick_body([taller])
    save_rows(folder / "pose.txt", [2, 10], [range(72), range(40)])
    with pytest.raises(PhspdError, match=r"pose\.txt, line 2"):
        read_published_labels(folder)


def test_each_subject_gets_its_own_calibration(own_root):
    other = "subject01_group1_time1"
    (own_root / "depth/view1").rename(own_root / "depth_view1")
    shutil.copytree(own_root / "depth_view1" / SEQUENCE, own_root / "depth_view1" / other)
    assert [(take.path, take.name) for take in find_takes(own_root)] == [
        (own_root, other),
        (own_root, SEQUENCE),
    ]
    for name, x in [(other, 0.997), (SEQUENCE, 1.006)]:
        take = open_take(own_root, name)
        assert take.rig["kinect1_depth"].position[0] == pytest.approx(x, abs=1e-3)
        assert len(take.frames_of(take.rig["kinect1_depth"])) == 3
    with pytest.raises(PhspdError, match="holds 2 takes"):
        open_take(own_root)
    with pytest.raises(PhspdError, match=f"no take 'subject01_group1'.*{other}"):
        open_take(own_root, "subject01_group1")
    (own_root / "CamParams0909.pkl").unlink()
    with pytest.raises(PhspdError, match=r"no CamParams0909\.pkl"):
        open_take(own_root, other)
    assert open_take(own_root, other, rig=own_root / "CamParams0906.pkl").rig.calibrated


def test_a_pickle_that_would_run_code_is_not_loaded(own_root):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(own_root / "made"),)

    (own_root / "CamParams0906.pkl").write_bytes(pickle.dumps(MakesFolder()))
    with pytest.raises(PhspdError, match="could run code"):
        open_take(own_root)
    assert not (own_root / "made").exists()


def test_either_file_of_a_real_pair_gives_four_channels(data):
    channels = read_jpeg_pair(data / "phspd-v1/polar90-135_0001.jpg")
    assert channels.shape == (4, 512, 512)
    # The release's 90° channel is 5-8% darker than its 0° one, and its red plane is empty.
    assert 0.9 < channels[2].mean() / channels[0].mean() < 0.97
    assert channels.mean(axis=(1, 2)).min() > 50
