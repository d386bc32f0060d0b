import shutil

import numpy as np
import pytest

from phspd.annotation.keypoints.files import FileKeypoints
from phspd.body.skeleton import JOINT_NAMES
from phspd.errors import PhspdError
from phspd.storage.folder_take import FolderTake
from phspd.storage.folder_writer import FolderTakeWriter
from phspd.storage.opening import open_take
from phspd.storage.rig_file import read_rig
from tests.annotation.staging import figure, index_of, ring, skeletons


def test_real_openpose_output_agrees_with_pose2sim(data, tmp_path):
    rig = read_rig(data / "pose2sim/Calib_qualisys.toml")
    for n, camera in enumerate(rig.cameras, start=1):
        shutil.copytree(data / f"pose2sim/cam0{n}_json", tmp_path / "keypoints" / camera.name)
    source = FileKeypoints(FolderTake(tmp_path, rig))
    chunks = [source.detect(f, [{}] * len(f)) for f in np.array_split(np.arange(100), 4)]

    lines = (data / "pose2sim/triangulated.trc").read_text().splitlines()
    markers = lines[3].split()[2:]
    theirs = np.genfromtxt(lines[5:], delimiter="\t")[:, 2:65].reshape(100, -1, 3)[..., [2, 0, 1]]
    parts = ("Shoulder", "Elbow", "Wrist", "Hip", "Knee", "Ankle")
    names = {f"{s[0].upper()}{p}": f"{s}_{p.lower()}" for s in ("left", "right") for p in parts}
    ours = np.concatenate([chunk.fused for chunk in chunks])[:, index_of(*names.values())]
    apart = np.linalg.norm(ours - theirs[:, [markers.index(name) for name in names]], axis=-1)
    assert np.isfinite(apart).mean() > 0.99
    assert np.nanmedian(apart) < 0.02
    assert np.nanquantile(apart, 0.99) < 0.1


def test_a_dance_with_misses_and_swaps_is_followed(data):
    take, truth = open_take(data / "studio-take"), np.load(data / "studio-take.truth.npz")
    depths = [{c.name: take.depth(c, f) for c in take.rig.of_kind("depth")} for f in take.frames]
    subject = FileKeypoints(take).detect(take.frames, depths)
    limbs = index_of(*(JOINT_NAMES[joint] for joint in truth["joint_index"]))
    errors = np.linalg.norm(subject.fused[:, limbs] - truth["joints"], axis=-1)
    sure = subject.fused_confidence[:, limbs] > 0.7
    assert np.isfinite(errors).mean() > 0.98
    assert np.nanmean(errors) < 0.035
    assert errors[sure].max() < 0.1
    assert errors[sure].mean() < 0.75 * np.nanmean(errors[~sure])


def write_take(path, with_keypoints):
    with FolderTakeWriter(path, ring(depth=False)) as writer:
        for camera in ring(depth=False).cameras:
            for frame in range(2):
                writer.write(camera, frame, np.zeros((480, 640), np.uint8))
                if with_keypoints:
                    writer.write_keypoints(camera, frame, skeletons(camera, figure()))


def test_a_damaged_file_costs_one_view_and_is_named_once(tmp_path):
    write_take(tmp_path, with_keypoints=True)
    damaged = tmp_path / "keypoints/k1_color/000001_keypoints.json"
    damaged.write_text(damaged.read_text()[:90])
    source = FileKeypoints(open_take(tmp_path))
    source.detections(np.arange(2), [{}, {}])
    subject = source.detect(np.arange(2), [{}, {}])
    assert subject.confidence.any(-1).tolist() == [[True, True, True], [True, False, True]]
    np.testing.assert_allclose(subject.fused[1, :25], figure().keypoints[:25], atol=1e-3)
    (problem,) = source.problems
    assert str(damaged) in problem


def test_a_take_without_files_is_told_the_alternative(tmp_path):
    write_take(tmp_path, with_keypoints=False)
    with pytest.raises(PhspdError, match="--keypoints depth"):
        FileKeypoints(open_take(tmp_path))
