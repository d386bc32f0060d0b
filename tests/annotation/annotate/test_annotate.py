"""From files to labels, against the studio's truth."""

import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from phspd.annotation.annotate import annotate
from phspd.annotation.recipes import tuned
from phspd.annotation.settings import AnnotationSettings
from phspd.body.loading import load_body
from phspd.body.skeleton import LIMB_JOINTS
from phspd.simulation.truth import read_truth
from phspd.storage.labels import read_labels
from phspd.storage.opening import open_take
from phspd.storage.rig_file import read_rig
from tests.body.conftest import open_arrays, smpl_arrays, smpl_file  # noqa: F401


def run(take, out, **settings):
    take = take if hasattr(take, "rig") else open_take(take)
    return annotate(take, out, AnnotationSettings(pictures=0, **settings))


@pytest.fixture(scope="module")
def plain(boxing, tmp_path_factory):
    return run(boxing, tmp_path_factory.mktemp("labels")).labels


def test_labels_are_near_the_truth_and_are_standard_smpl(boxing, plain, errors_mm):
    assert errors_mm(boxing, plain).mean() < 14
    assert plain.accepted.all()
    assert plain.up @ [0, 1, 0] > 0.999
    parameters = map(torch.from_numpy, (plain.betas, plain.pose, plain.transl))
    np.testing.assert_allclose(load_body().skeleton(*parameters).joints, plain.joints, atol=1e-5)


def test_depth_alone_is_enough(boxing, tmp_path, errors_mm):
    assert errors_mm(boxing, run(boxing, tmp_path, keypoints="depth").labels).mean() < 20


def test_the_world_may_lie_any_way(boxing, plain, tmp_path):
    T_old_new = np.eye(4)
    T_old_new[:3] = np.c_[Rotation.from_rotvec([1.9, -0.7, 1.1]).as_matrix(), [3, -8, 5]]
    take = open_take(boxing)
    moved = [replace(c, T_camera_world=c.T_camera_world @ T_old_new) for c in take.rig.cameras]
    take.rig = replace(take.rig, cameras=tuple(moved))
    back = run(take, tmp_path).labels.joints @ T_old_new[:3, :3].T + T_old_new[:3, 3]
    assert np.linalg.norm(back - plain.joints, axis=-1)[:, LIMB_JOINTS].mean() < 0.002


def test_a_users_smpl_fits_too(boxing, smpl_file, tmp_path, errors_mm):  # noqa: F811
    labels = run(boxing, tmp_path, body=smpl_file, frames=range(6)).labels
    assert labels.body_model == load_body(smpl_file).identity
    assert (labels.betas.shape, labels.clothing.shape) == ((10,), (6890,))
    assert errors_mm(boxing, labels).mean() < 20


def test_a_known_shape_is_kept(boxing, tmp_path, errors_mm):
    betas = read_truth(boxing).labels.betas[:24]
    labels = run(boxing, tmp_path, betas=tuple(betas.tolist()), frames=range(5)).labels
    np.testing.assert_allclose(labels.betas, np.pad(betas, (0, 8)), atol=1e-3)
    assert errors_mm(boxing, labels).mean() < 13


def test_lags_are_found_without_timestamps(make_take, tmp_path):
    take = make_take(timestamps=False, action="tennis", frames=18, seed=5)
    run(take, tmp_path)
    found = json.loads((tmp_path / "annotation.json").read_text())["lags_s"]
    truth = read_truth(take)
    true = np.array([np.nanmedian(truth.labels.time - truth.view_times[name]) for name in found])
    assert np.ptp(true) > 0.008
    np.testing.assert_allclose(list(found.values()), true, atol=0.003)


def test_a_knocked_camera_is_corrected(boxing, plain, tmp_path, errors_mm):
    take, knock = open_take(boxing), np.eye(4)
    knock[:3] = np.c_[Rotation.from_euler("y", 0.5, degrees=True).as_matrix(), [0.012, 0, 0.016]]
    cameras = [
        replace(c, T_camera_world=knock @ c.T_camera_world) if c.device == "kinect2" else c
        for c in take.rig.cameras
    ]
    take.rig = replace(take.rig, cameras=tuple(cameras))
    result = run(take, tmp_path)
    assert any("kinect2_depth" in note for note in result.notes)
    assert errors_mm(boxing, result.labels).mean() < 1.3 * errors_mm(boxing, plain).mean()
    stored = read_rig(tmp_path / "rig.json")["kinect2_depth"]
    np.testing.assert_allclose(
        stored.T_camera_world, take.rig[stored.name].T_camera_world, atol=1e-6
    )


def test_a_long_take_is_seamless_and_resumes(boxing, tmp_path, monkeypatch):
    monkeypatch.setattr(tuned, "WINDOW_FRAMES", 15)  # with its margin, one holds all 16 frames
    whole = run(boxing, tmp_path / "whole").labels
    monkeypatch.setattr(tuned, "WINDOW_FRAMES", 6)
    fit_window, fitted = tuned._fit_window, []

    def interrupted_once(*arguments):
        fitted.append(True)
        if len(fitted) == 3:
            raise KeyboardInterrupt
        return fit_window(*arguments)

    monkeypatch.setattr(tuned, "_fit_window", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        run(boxing, tmp_path)
    assert not (tmp_path / "labels.npz").exists()
    labels = run(boxing, tmp_path).labels
    assert len(fitted) == 4
    assert np.linalg.norm(labels.joints - whole.joints, axis=-1)[:, LIMB_JOINTS].max() < 0.015
    assert not (tmp_path / ".unfinished").exists()


def test_a_damaged_image_costs_one_view_and_a_lost_frame_is_rejected(
    cli, spare, tmp_path, errors_mm
):
    (spare / "kinect1_depth" / "000004.png").write_bytes(b"not an image")
    for image in spare.glob("*_depth/000010.png"):
        image.write_bytes(b"")
    outcome = cli("annotate", spare, "--out", tmp_path / "out")
    assert outcome.code == 0
    assert "000004.png" in outcome.err
    with (tmp_path / "out" / "quality.csv").open(encoding="utf-8") as table:
        rows = list(csv.DictReader(table))
    assert (rows[4]["views"], rows[4]["accepted"]) == ("2", "1")
    assert rows[10]["reason"] == "no view shows the person"
    labels = read_labels(tmp_path / "out")
    assert not labels.accepted[10]
    assert not labels.seen[10].any()
    assert labels.accepted.sum() >= 13
    assert errors_mm(spare, labels)[labels.accepted].mean(1).max() < 30
    assert len(list((tmp_path / "out" / "pictures").glob("*.jpg"))) == 2


def test_frames_that_most_cameras_repeat_from_earlier_are_rejected(spare, tmp_path, errors_mm):
    for frame in (9, 10, 11):
        for device in ("kinect1", "kinect2"):
            for old in spare.rglob(f"{device}_*/{frame - 7:06d}*"):
                shutil.copy(old, old.with_name(f"{frame:06d}{old.name[6:]}"))
    labels = run(spare, tmp_path / "out").labels
    wrong = errors_mm(spare, labels).mean(1) > 30
    assert wrong.any()
    assert not labels.accepted[wrong].any()
    assert labels.accepted[:7].all()


def test_limbs_are_recovered_from_wrong_keypoints(spare, tmp_path, errors_mm):
    for file in spare.glob("keypoints/*/000007_keypoints.json"):
        content = json.loads(file.read_text())
        for person in content["people"]:
            points = np.reshape(person["pose_keypoints_2d"], (25, 3))
            points[[3, 4]] = points[[9, 10]]  # the right arm is reported along the thigh
            person["pose_keypoints_2d"] = points.ravel().tolist()
        file.write_text(json.dumps(content))
    assert errors_mm(spare, run(spare, tmp_path / "out").labels)[7].max() < 50


@pytest.mark.parametrize(
    ("options", "cause"),
    [(("--frames", "500:600"), "Choose --frames among 0-15"), (("--devices", "polar"), "no depth")],
)
def test_nothing_to_annotate_is_refused(cli, boxing, tmp_path, options, cause):
    outcome = cli("annotate", boxing, "--out", tmp_path / "out", *options)
    assert outcome.code == 1
    assert cause in outcome.err
    assert not (tmp_path / "out").exists()


def test_the_takes_own_rig_is_never_overwritten(cli, spare):
    before = (spare / "rig.json").read_bytes()
    assert "Choose another --out" in cli("annotate", spare, "--out", spare).err
    assert (spare / "rig.json").read_bytes() == before


def test_the_papers_recipe_runs_from_the_command_line(cli, boxing, tmp_path, errors_mm):
    assert (
        cli("annotate", boxing, "--out", tmp_path, "--recipe", "paper", "--frames", "3:5").code == 0
    )
    labels = read_labels(tmp_path)
    assert labels.frame.tolist() == [3, 4]
    assert errors_mm(boxing, labels).mean() < 45


def test_the_demo_reports_its_true_error(cli, tmp_path, errors_mm):
    outcome = cli("demo", "--out", tmp_path, "--frames", 3)
    error = errors_mm(tmp_path / "take", read_labels(tmp_path / "labels")).mean()
    assert f"{error:.1f} mm" in outcome.out
    assert str(next((tmp_path / "labels" / "pictures").iterdir())) in outcome.out


def test_the_demo_keeps_off_a_real_take(cli, tmp_path):
    (tmp_path / "take").mkdir()
    assert "no demo wrote" in cli("demo", "--out", tmp_path).err


@pytest.mark.parametrize("person", ["person0", "person2", "person4"])
def test_three_views_of_real_people_agree_with_eight(data, tmp_path, person):
    path = data / "real-people" / person
    three = open_take(path, devices=("kinect0", "kinect3", "kinect5"))
    few, every = run(three, tmp_path / "3").labels, run(path, tmp_path / "8").labels
    assert np.linalg.norm(few.joints - every.joints, axis=-1)[0, LIMB_JOINTS].mean() < 0.025
    assert every.accepted.all()


def test_the_rendered_dance(data, tmp_path):
    labels = run(data / "studio-take", tmp_path).labels
    truth = np.load(data / "studio-take.truth.npz")
    assert (
        np.linalg.norm(labels.joints[:, truth["joint_index"]] - truth["joints"], axis=-1).mean()
        < 0.018
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_gives_the_same_labels(boxing, tmp_path):
    on_gpu, on_cpu = (run(boxing, tmp_path, gpu=use).labels.joints for use in (True, False))
    assert np.linalg.norm(on_gpu - on_cpu, axis=-1)[:, LIMB_JOINTS].mean() < 0.001
