"""On files generated in the published layouts, since the real ones cannot be shipped."""

import av
import numpy as np
import pytest
import torch
from scipy.io import savemat
from scipy.spatial.transform import Rotation

from phspd.benchmark.external.patches import predict_in_patches, random_patch
from phspd.benchmark.metrics.normals import angles_deg
from phspd.benchmark.splits import split_takes
from phspd.body.loading import OPEN_BODY_PATH, load_body
from phspd.body.skeleton import JOINT_NAMES, mirrored_order
from phspd.geometry.camera import Camera
from phspd.geometry.mesh import unit, vertex_normals
from phspd.geometry.raster import rasterise
from phspd.storage.dataset.reader import Dataset

TRAIN = ["indoor/bear_f.mat", "outdoor_sunny/bear_l.mat", "indoor/cup_f.mat"]
TEST = ["indoor/father_christmas_b.mat"]


@pytest.fixture
def deepsfp(tmp_path):
    root = tmp_path / "SurfaceNormals"
    rows, columns = np.mgrid[:40, :48]
    x, y = (columns - 23.5) / 16, (19.5 - rows) / 16
    mask = x * x + y * y < 1
    normals = np.dstack([x, y, np.sqrt((1 - x * x - y * y).clip(0))]) * mask[..., None]
    content = {"images": mask[..., None] * [0.1, 0.2, 0.3, 0.4], "normals_gt": normals}
    for name in TRAIN + TEST:
        (root / "objects" / name).parent.mkdir(parents=True, exist_ok=True)
        savemat(root / "objects" / name, content | {"mask": mask.astype(np.uint8)})
    (root / "train_list.csv").write_bytes("\r\n".join([*TRAIN, ""]).encode("utf-8-sig"))
    (root / "test_list.csv").write_text(TEST[0])
    return root


def test_deepsfp_keeps_its_split_and_takes_our_axes(cli, deepsfp, tmp_path):
    outcome = cli("dataset", "import-deepsfp", tmp_path, "--out", tmp_path / "d", "--workers", 0)
    assert "father_christmas" in outcome.out
    dataset = Dataset(tmp_path / "d")
    assert split_takes(dataset) == {
        "indoor/bear_f": "train",
        "outdoor_sunny/bear_l": "train",
        "indoor/cup_f": "validation",
        "indoor/father_christmas_b": "test",
    }
    view = dataset[0].polarization
    assert view.image.shape == (4, 40, 40)
    assert view.image[:, 20, 20] / 65535 == pytest.approx([0.1, 0.2, 0.3, 0.4], abs=1e-4)
    assert view.normals[8, 20] == pytest.approx([0.031, -0.719, -0.695], abs=1e-3)


def test_a_damaged_or_incomplete_deepsfp_is_named(cli, deepsfp, tmp_path):
    command = "dataset", "import-deepsfp", deepsfp, "--workers", 0, "--out"
    file = deepsfp / "objects" / TRAIN[2]
    whole = file.read_bytes()
    for content in (whole[:999], b"<html>" * 50, b""):
        file.write_bytes(content)
        error = cli(*command, tmp_path / "d").err
        assert "cup_f.mat" in error
        assert "Traceback" not in error
    file.write_bytes(whole)
    assert cli(*command, tmp_path / "d").code == 0
    file.unlink()
    assert "Unpack the whole download" in cli(*command, tmp_path / "e").err


def test_patches_have_enough_foreground_and_tilings_join_without_seams():
    rng = np.random.default_rng(0)
    mask = np.zeros((70, 90), bool)
    mask[40:60, 10:35] = True
    boxes = {random_patch(mask, rng, side=16) for _ in range(50)}
    assert len(boxes) > 30
    assert all(mask[y : y + 16, x : x + 16].mean() >= 0.4 for x, y, _, _ in boxes)
    planes, shapes = rng.normal(size=(4, 70, 90)), []

    def predict(patches):
        shapes.append(patches.shape)
        return 3 * patches[:, :3]

    joined = predict_in_patches(predict, planes, side=32, tilings=4)
    assert joined == pytest.approx(unit(planes[:3].transpose(1, 2, 0)), abs=1e-5)
    assert shapes == [(9, 4, 32, 32)] * 4


def write_clip(stem, frames):
    """A body that raises its left arm, through SURREAL's own reflecting camera."""
    body, turn, place = load_body(), 0.7, np.array([6.0, -0.1, 0.2])
    pose, betas = np.zeros((24, 3)), np.full(10, 0.3)
    pose[0], pose[16] = Rotation.from_euler("x", 90, degrees=True).as_rotvec(), (0, 0, 1)
    in_world = pose.copy()
    tilt = Rotation.from_rotvec([np.pi / 2, 0, 0]) * Rotation.from_rotvec([0, 0, turn])
    in_world[0] = (tilt * Rotation.from_rotvec(pose[0])).as_rotvec()
    posed = body(*(torch.tensor(v, dtype=torch.float32) for v in (betas, in_world, [0, 0.1, 0.3])))
    x, y, z = (posed.vertices.numpy() - place).T
    seen, faces = np.stack([-z, y, -x], axis=1), body.faces.numpy()
    K = np.array([[600, 0, 159.5], [0, 600, 119.5], [0, 0, 1]])
    raster = rasterise(Camera("c", "color", "c", 320, 240, K), seen, faces)

    stem.parent.mkdir(parents=True)
    joints = posed.joints.numpy()[list(mirrored_order(JOINT_NAMES))].T
    each = {"pose": pose.ravel(), "shape": betas, "joints3D": joints}
    info = {name: np.stack([values] * frames, axis=-1) for name, values in each.items()}
    savemat(f"{stem}_info.mat", info | {"zrot": [[turn]] * frames, "camLoc": place[:, None]})
    depth = np.where(raster.mask, raster.depth, np.float32(1e10))
    for kind, image in (("depth", depth), ("segm", raster.mask * np.uint8(3))):
        savemat(f"{stem}_{kind}.mat", {f"{kind}_{n + 1}": image for n in range(frames)})
    with av.open(f"{stem}.mp4", "w") as video:
        stream = video.add_stream("mpeg4", 30, width=320, height=240)
        for number in range(frames):
            picture = np.dstack([raster.mask * np.uint8(100 + 5 * number)] * 3)
            video.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        video.mux(stream.encode())


def test_surreal_gives_every_twentieth_frame_with_labels_that_fit_the_images(cli, tmp_path):
    root = tmp_path / "SURREAL" / "data" / "cmu"
    write_clip(root / "train" / "run1" / "ung_01_02" / "ung_01_02_c0001", 21)
    write_clip(root / "test" / "run1" / "40_02" / "40_02_c0001", 1)
    write_clip(root / "train" / "run0" / "05_01" / "05_01_c0001", 1)
    options = "--out", tmp_path / "d", "--body", OPEN_BODY_PATH, "--workers", 0
    assert cli("dataset", "import-surreal", tmp_path / "SURREAL", *options).err == ""
    dataset, body = Dataset(tmp_path / "d"), load_body()
    assert dataset.index[["subject", "frame"]].values.tolist() == [["40", 0], ["01", 0], ["01", 20]]
    assert list(split_takes(dataset).values()) == ["test", "train"]

    sample = dataset[2]
    view, faces = sample.polarization, body.faces.numpy()
    posed = body(*map(torch.from_numpy, sample.label[:3]))
    assert posed.joints.numpy() == pytest.approx(sample.label.joints, abs=1e-4)
    raster = rasterise(view.camera, posed.vertices.numpy(), faces)
    assert (raster.mask != view.mask).sum() < 0.01 * view.mask.sum()
    true = raster.interpolate(vertex_normals(posed.vertices.numpy(), faces))
    assert np.median(angles_deg(view.normals, true)[view.mask]) < 5
    assert np.median(sample.color.image[view.mask]) == pytest.approx(200, abs=8)
    assert np.abs(view.image[0] - sample.color.image.mean(axis=-1))[view.mask].mean() < 2
    assert not view.image[:, ~view.mask].any()
