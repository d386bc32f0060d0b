"""Formats that store SMPL's betas, posed again with the smplx package."""

import json
import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest
import trimesh
from scipy.io import loadmat
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from smplcodec import SMPLCodec, SMPLGender, SMPLVersion

from phspd.body.loading import load_body
from phspd.body.skeleton import LIMB_JOINTS
from phspd.fitting.conversion import convert_labels
from phspd.geometry.camera import transform_points
from phspd.storage.labels import write_labels
from phspd.storage.opening import open_take
from phspd.storage.phspd_writer import PhspdWriter
from tests.annotation.export.conftest import pose_model

GOOD = [2, 3, 5, 7, 8]
ROWS = np.subtract(GOOD, 2)
SEQUENCE = "subject04_group2_time1"


def z_up(points):
    return points[..., [0, 2, 1]] * [1, -1, 1]


def distance(first, second):
    return np.linalg.norm(first - second, axis=-1).mean()


def test_refitting_finds_the_same_person_on_another_body(scene):
    labels = scene.labels.select(scene.labels.accepted)
    original = labels.betas, labels.pose, labels.transl
    converted = convert_labels(load_body(), load_body(scene.smpl_file), *original)
    vertices, joints = pose_model(scene.smpl, *converted)
    # The stand-in keeps the open body's vertex order, which the conversion does not know.
    assert distance(vertices, scene.vertices[GOOD]) < 0.012
    assert distance(joints[:, LIMB_JOINTS], labels.joints[:, LIMB_JOINTS]) < 0.012
    assert distance(pose_model(scene.smpl, *original)[0], scene.vertices[GOOD]) > 0.05


@pytest.mark.parametrize("format_name", ["phspd", "amass", "smpl", "easymocap"])
def test_the_open_bodys_betas_are_never_passed_off_as_smpls(cli, scene, tmp_path, format_name):
    outcome = cli("export", scene.folder, "--format", format_name, "--out", tmp_path / "out")
    assert outcome.code == 1 and "--smpl FILE" in outcome.err
    assert not list(tmp_path.iterdir())


def test_amass_has_z_up(export, scene):
    path, printed = export("amass", "m.npz", "--smpl", scene.smpl_file)
    with np.load(path) as amass:
        assert (amass["poses"].shape, amass["betas"].shape) == ((7, 156), (16,))
        assert (amass["gender"], amass["mocap_framerate"]) == ("female", 20)
        assert amass["frame"][amass["accepted"]].tolist() == GOOD
        joints = pose_model(
            scene.smpl, amass["betas"][:10], amass["poses"][:, :72], amass["trans"]
        )[1]
    assert distance(joints[:, LIMB_JOINTS], z_up(scene.upright_joints[2:, LIMB_JOINTS])) < 0.015
    assert "Refitted to SMPL" in printed


def test_labels_made_on_smpl_pass_through_unchanged(export, scene, tmp_path):
    labels = replace(scene.labels, body_model=load_body(scene.smpl_file).identity)
    write_labels(tmp_path / "labels.npz", labels)
    (tmp_path / "annotation.json").write_text(
        json.dumps({"version": 1, "body": str(scene.smpl_file)})
    )
    path, printed = export("smpl", "m.smpl", "--gender", "Male", labels=tmp_path)
    codec = SMPLCodec.from_file(path)
    assert (codec.smpl_version, codec.gender) == (SMPLVersion.SMPL, SMPLGender.MALE)
    assert (codec.frame_count, codec.frame_rate) == (7, 20)
    np.testing.assert_array_equal(codec.shape_parameters, labels.betas)
    world = pose_model(scene.smpl, labels.betas, labels.pose, labels.transl)[1][labels.accepted]
    upright = pose_model(
        scene.smpl, codec.shape_parameters, codec.body_pose, codec.body_translation
    )
    np.testing.assert_allclose(upright[1][ROWS, :, 1], world @ labels.up + 1.2, atol=1e-5)
    assert "Refitted" not in printed


def test_easymocaps_bodies_project_through_its_cameras(export, cli, scene):
    out, _ = export("easymocap", "em", "--smpl", scene.smpl_file)
    (person,) = json.loads((out / "smpl/000005.json").read_text())
    assert person["poses"][0][:3] == [0, 0, 0]
    unturned = pose_model(scene.smpl, person["shapes"][0], person["poses"], np.zeros((1, 3)))[0][0]
    vertices = Rotation.from_rotvec(person["Rh"][0]).apply(unturned) + person["Th"]
    assert distance(vertices, z_up(scene.upright_vertices[5])) < 0.012

    intri, extri = (cv2.FileStorage(str(out / n), 0) for n in ("intri.yml", "extri.yml"))
    camera = [
        f.getNode(f"{k}_k_color").mat()
        for f, k in [(extri, "R"), (extri, "T"), (intri, "K"), (intri, "dist")]
    ]
    keypoints = np.array(
        json.loads((out / "keypoints3d/000005.json").read_text())[0]["keypoints3d"]
    )
    wrist = cv2.projectPoints(keypoints[4:5, :3].copy(), *camera)[0].ravel()
    expected = scene.rig["k_color"].project(scene.labels.joints[3, 21])[0]
    np.testing.assert_allclose(wrist, expected, atol=0.01)
    assert json.loads((out / "smpl/000004.json").read_text()) == []
    again = cli(
        "export", scene.folder, "--format", "easymocap", "--out", out, "--smpl", scene.smpl_file
    )
    assert "not be overwritten" in again.err


def test_phspds_layout_reads_as_its_authors_describe_it(export, scene):
    root, _ = export("phspd", "root", "--smpl", scene.smpl_file)
    smpl, joints = (
        np.loadtxt(root / "pose" / SEQUENCE / n) for n in ("shape_smpl.txt", "pose.txt")
    )
    assert smpl[:, 0].tolist() == joints[:, 0].tolist() == GOOD
    vertices, posed = pose_model(scene.smpl, smpl[0, 4:14], smpl[:, 14:], smpl[:, 1:4])
    np.testing.assert_allclose(posed.reshape(5, 72), joints[:, 1:], atol=1e-4)
    in_polar = transform_points(scene.rig["p"].T_camera_world, scene.vertices[GOOD])
    assert distance(vertices, in_polar) < 0.012

    params = pickle.loads((root / "CamParams0906.pkl").read_bytes())
    depth = cv2.imread(str(root / f"depth/view1/{SEQUENCE}/depth_5.png"), -1)[:, ::-1]
    u, v = loadmat(root / f"depth_segmentation/view1/{SEQUENCE}/seg_depth_5.mat")["uv"].T - 1
    assert len(u) > 0.85 * np.count_nonzero(depth)
    fx, fy, cx, cy = params["param_d1"][:4]
    points_mm = np.column_stack([(u - cx) / fx, (v - cy) / fy, np.ones(len(u))]) * depth[v, u, None]
    turn = Rotation.from_quat(params["d1p"][:4], scalar_first=True)
    points = turn.inv().apply(points_mm - params["d1p"][4:]) / 1000
    surface = trimesh.Trimesh(in_polar[2], scene.smpl["f"]).subdivide().vertices
    assert np.median(KDTree(surface).query(points)[0]) < 0.007

    pair = [
        cv2.imread(str(root / f"polarization_images/{SEQUENCE}/{n}_4.jpg"))
        for n in ("polar0-45", "polar90-135")
    ]
    np.testing.assert_allclose(
        [image[9, 9] for image in pair], [[200, 45, 0], [90, 135, 0]], atol=2
    )

    take = open_take(root)
    assert take.frames.tolist() == list(range(2, 9))
    color = take.rig["kinect1_color"]
    person, mask = take.read(color, 8)[..., 1] > 125, take.published_mask(color, 8)
    assert (person & mask).sum() / (person | mask).sum() > 0.97
    assert take.published_mask(color, 4) is None


def test_a_root_grows_by_whole_sequences_and_resumes(export, cli, scene, tmp_path, monkeypatch):
    options = ["--smpl", scene.smpl_file, "--frames", "7:"]
    written, write_image = [], PhspdWriter.write_image

    def fill_disk_once(self, camera, frame, image):
        written.append((camera.name, frame))
        if camera.kind == "color" and written.count((camera.name, frame)) == 1:
            raise OSError("No space left")
        write_image(self, camera, frame, image)

    def attempt(*more):
        return cli(
            "export", scene.folder, "--format", "phspd", "--out", tmp_path / "root", *options, *more
        )

    with monkeypatch.context() as patch:
        options[-1] = "7:8"
        patch.setattr(PhspdWriter, "write_image", fill_disk_once)
        assert attempt().code == 1 and not list(tmp_path.glob("root/[!.]*"))
        assert attempt().code == 0
    assert [name for name, _ in written] == ["p", "k_depth", "k_color", "k_color"]
    assert "not be overwritten" in attempt().err

    moved = json.loads((scene.folder / "rig.json").read_text())
    moved["cameras"][1]["T_camera_world"][0][3] += 0.01
    (tmp_path / "moved.json").write_text(json.dumps(moved))
    assert (
        "another calibration"
        in attempt("--name", "subject05_a", "--rig", tmp_path / "moved.json").err
    )
    assert attempt("--name", "subject01_a", "--rig", tmp_path / "moved.json").code == 0
    first, second = (
        open_take(tmp_path / "root", n).rig["kinect1_depth"] for n in (SEQUENCE, "subject01_a")
    )
    assert np.linalg.norm(first.position - second.position) == pytest.approx(0.01, abs=1e-5)
    assert "cannot name" in attempt("--name", "../subject01").err
    assert not list(tmp_path.glob("root/.*"))
