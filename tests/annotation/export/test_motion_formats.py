"""Formats that need no SMPL file, each read back by another project's reader."""

import csv
from dataclasses import replace

import bvhio
import numpy as np
import pygltflib
import pytest
import trimesh
from scipy.spatial.transform import Rotation
from trc import TRCData

from phspd.annotation.export import source
from phspd.body.skeleton import JOINT_NAMES
from phspd.storage.decisions import decide
from phspd.storage.labels import write_labels

GOOD = [2, 3, 5, 7, 8]


def changed(scene, tmp_path, **changes):
    write_labels(tmp_path / "changed.npz", replace(scene.labels, **changes))
    return tmp_path / "changed.npz"


def bvh_joints(path):
    """(T, 24, 3) metres."""
    root = bvhio.readAsHierarchy(str(path))
    joints = {joint.Name: joint for joint, _, _ in root.layout()}
    assert sorted(joints) == sorted(JOINT_NAMES)
    frames = []
    for frame in range(bvhio.readAsBvh(str(path)).FrameCount):
        root.loadPose(frame)
        frames.append([list(joints[name].PositionWorld) for name in JOINT_NAMES])
    return np.array(frames) / 100


def test_meshes_follow_the_labels_row_for_row(export, scene, tmp_path, monkeypatch):
    monkeypatch.setattr(source, "FRAMES_PER_BATCH", 4)
    clothing = np.full(scene.vertices.shape[1], 0.01)
    path, _ = export("mesh", "m.npz", labels=changed(scene, tmp_path, clothing=clothing))
    with np.load(path) as mesh:
        assert mesh["frame"].tolist() == [2, 3, 4, 5, 7, 8]
        np.testing.assert_allclose(
            mesh["vertices"][mesh["accepted"]], scene.vertices[GOOD], atol=1e-5
        )
        naked, clothed = (
            trimesh.Trimesh(mesh[k][0], mesh["faces"]) for k in ("vertices", "clothed")
        )
    assert clothed.volume - naked.volume == pytest.approx(0.01 * naked.area, rel=0.25)
    with np.load(export("mesh", "m.npz", "--frames", "5:8")[0]) as mesh:
        assert mesh["frame"].tolist() == [5, 7] and "clothed" not in mesh


def test_bvh_is_upright_with_a_row_for_every_frame(export, scene):
    path, printed = export("bvh", "m.bvh")
    joints = bvh_joints(path)
    assert bvhio.readAsBvh(str(path)).FrameTime == pytest.approx(0.05)
    np.testing.assert_allclose(joints[np.subtract(GOOD, 2)], scene.upright_joints[GOOD], atol=1e-4)
    assert np.linalg.norm(joints - scene.upright_joints[2:], axis=-1).mean(axis=1).max() < 0.02
    assert "2 of 7 frames are rejected or unlabelled (4, 6)" in printed
    with path.with_name("m.bvh.frames.csv").open() as file:
        statuses = [row["status"][0] for row in csv.DictReader(file)]
    assert "".join(statuses) == "aarauaa"
    export("bvh", "m.bvh", "--frames", "7:")
    assert not path.with_name("m.bvh.frames.csv").exists()


def test_a_reviewers_decision_is_honoured(export, scene, tmp_path):
    write_labels(tmp_path, scene.labels)
    decide(tmp_path, 7, 8, False)
    assert "(4, 6-7)" in export("bvh", "m.bvh", labels=tmp_path)[1]


def test_bvh_angles_stay_continuous_through_gimbal_lock(export, scene, tmp_path):
    pose = scene.labels.pose.copy()
    pose[:, 4] = np.outer(np.radians([55, 70, 85, 100, 130, 145]), [1, 0, 0])
    path, _ = export("bvh", "m.bvh", labels=changed(scene, tmp_path, pose=pose))
    rows = np.loadtxt(path.read_text().splitlines()[-7:])
    np.testing.assert_allclose(rows[:, 9:12], [[0, x, 0] for x in range(55, 146, 15)], atol=0.01)


def test_with_no_floor_the_body_says_which_way_is_up(export, scene, tmp_path):
    labels = changed(scene, tmp_path, up=None, floor_height=None)
    path, printed = export("bvh", "m.bvh", labels=labels)
    heights = bvh_joints(path)[0, :, 1]
    np.testing.assert_allclose(heights, scene.upright_joints[2, :, 1], atol=0.08)
    assert "judged from the body" in printed


def test_trc_leaves_gaps_empty(export, scene):
    table = TRCData()
    table.load(str(export("trc", "my take.trc")[0]))
    assert (table["Units"], table["DataRate"], table["NumFrames"]) == ("m", 20, 7)
    assert table["Markers"] == list(JOINT_NAMES)
    np.testing.assert_allclose(table["Time"], np.arange(7) / 20)
    markers = np.array([table[name] for name in JOINT_NAMES]).transpose(1, 0, 2)
    np.testing.assert_allclose(markers[np.subtract(GOOD, 2)], scene.upright_joints[GOOD], atol=1e-4)
    assert np.isnan(markers[[2, 4]]).all()


def test_glb_plays_back_as_the_specification_says(export, scene):
    path, _ = export("glb", "m.glb")
    (mesh,) = trimesh.load(path, process=False).geometry.values()
    assert mesh.is_watertight and mesh.volume > 0
    gltf = pygltflib.GLTF2().load(str(path))

    def values(index):
        accessor = gltf.accessors[index]
        view = gltf.bufferViews[accessor.bufferView]
        dtype = {pygltflib.FLOAT: "<f4", pygltflib.UNSIGNED_BYTE: "u1"}[accessor.componentType]
        raw = gltf.binary_blob()[view.byteOffset :][: view.byteLength]
        return np.frombuffer(raw, dtype).reshape(accessor.count, -1)

    animation, attributes = gltf.animations[0], gltf.meshes[0].primitives[0].attributes
    tracks = {
        (c.target.node, c.target.path): values(animation.samplers[c.sampler].output)
        for c in animation.channels
    }
    np.testing.assert_allclose(values(animation.samplers[0].input)[:, 0] * 20 + 2, GOOD, atol=1e-5)

    def world(node, parent):
        local = np.tile(np.eye(4), (len(GOOD), 1, 1))
        local[:, :3, :3] = Rotation.from_quat(tracks[node, "rotation"].copy()).as_matrix()
        local[:, :3, 3] = tracks.get((node, "translation"), gltf.nodes[node].translation)
        yield node, parent @ local
        for child in gltf.nodes[node].children:
            yield from world(child, parent @ local)

    placed = dict(world(gltf.skins[0].skeleton, np.eye(4)))
    binds = values(gltf.skins[0].inverseBindMatrices).reshape(-1, 4, 4).mT
    bones = np.stack([placed[node] for node in gltf.skins[0].joints], axis=1) @ binds
    rest = np.pad(values(attributes.POSITION), ((0, 0), (0, 1)), constant_values=1)
    weights, joints = values(attributes.WEIGHTS_0), values(attributes.JOINTS_0)
    skinned = np.einsum("vk,tvkij,vj->tvi", weights, bones[:, joints, :3], rest)
    error = np.linalg.norm(skinned - scene.upright_vertices[GOOD], axis=-1)
    assert error.mean() < 2e-4 and error.max() < 0.01


@pytest.mark.parametrize("format_name", ["mesh", "bvh", "trc", "glb", "coco"])
def test_one_frame_is_enough(export, format_name):
    assert export(format_name, "one", "--frames", "3:4")[0].stat().st_size > 500


def test_bad_requests_are_refused_and_nothing_is_lost(cli, scene, tmp_path):
    recording = tmp_path / "day.mcap"
    recording.write_bytes(b"recording")
    before = (scene.folder / "labels.npz").read_bytes()
    rejected = changed(scene, tmp_path, accepted=np.zeros(6, bool), up=None)
    for labels, format_name, out, options, cause in [
        (scene.folder, "fbx", "a", [], "Choose from: mesh"),
        (scene.folder, "mesh", scene.folder / "labels.npz", [], "not be overwritten"),
        (rejected, "mesh", rejected, [], "not be overwritten"),
        (scene.folder, "bvh", recording, [], "not be overwritten"),
        (scene.folder, "bvh", "a", ["--frames", "50:"], "Its frames are: 2-5, 7-8"),
        (scene.folder, "bvh", "a", ["--body", scene.smpl_file], "Leave out --body"),
        (rejected, "bvh", "a", [], "is rejected"),
        (rejected, "video", "a", [], "--from TAKE"),
        (scene.take, "bvh", "a", [], "There is no"),
    ]:
        outcome = cli("export", labels, "--format", format_name, "--out", tmp_path / out, *options)
        assert outcome.code == 1 and cause in outcome.err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["changed.npz", "day.mcap"]
    assert (recording.read_bytes(), (scene.folder / "labels.npz").read_bytes()) == (
        b"recording",
        before,
    )
