import hashlib
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from phspd.body.loading import load_body
from phspd.errors import PhspdError
from phspd.geometry.raster import render_depth
from phspd.simulation.settings import SENSORS, StudioSettings
from phspd.simulation.studio import Studio, simulate
from phspd.simulation.truth import read_truth
from phspd.storage.arrays import read_arrays, write_arrays
from phspd.storage.events import EventFile
from phspd.storage.opening import open_take
from phspd.storage.rig_file import write_rig
from tests.simulation.small_rigs import small_rig

QUICK = StudioSettings(small_rig(), frames=4, action="boxing", sensors=("depth", "keypoints"))
STORED = Path(__file__).parents[1] / "stored"


def digests(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {p.relative_to(folder): hashlib.sha256(p.read_bytes()).hexdigest() for p in files}


def depth_error(take, camera, frame, vertices, faces):
    """Measured minus true depth, over the subject."""
    expected, measured = render_depth(camera, vertices, faces), take.depth(camera, frame)
    return (measured - expected)[(expected > 0) & (measured > 0)]


@pytest.fixture(scope="module")
def every_sensor(tmp_path_factory):
    out = tmp_path_factory.mktemp("prise de vue é")
    settings = replace(QUICK, rig=small_rig("v2"), sensors=SENSORS, frames=2, bystander=True)
    return out, simulate(out, replace(settings, drop_rate=0))


def test_every_camera_of_the_rig_is_written_and_opens(every_sensor):
    take = open_take(every_sensor[0])
    assert take.metadata["status"] == "complete"
    assert [len(take.rig.of_kind(k)) for k in ("depth", "infrared", "color")] == [5, 5, 6]
    for camera in take.rig.cameras:
        if camera.kind == "event":
            events = EventFile(take.events_file(camera)).read(0, 10**6)
            assert len(events) > 500 and 0.12e6 < events["t"].max() <= 2e6 / 15 + 1
        else:
            assert take.frames_of(camera).tolist() == [0, 1]
            assert take.read(camera, 1).std() > 5
    assert take.read(take.rig["event_gray"], 0).ndim == 2
    assert max(len(take.keypoints(camera, 0)) for camera in take.rig.of_kind("color")) == 2


def test_the_same_seed_gives_the_same_bytes(every_sensor, tmp_path):
    out, studio = every_sensor
    simulate(tmp_path, studio.settings)
    assert digests(tmp_path) == digests(out)


def test_another_seed_gives_another_take_of_the_same_subject():
    first, second = (Studio(replace(QUICK, seed=seed, person_seed=9)) for seed in (1, 2))
    np.testing.assert_array_equal(first.truth.labels.betas, second.truth.labels.betas)
    assert np.abs(first.truth.labels.joints - second.truth.labels.joints).max() > 0.01
    assert (first.capture("kinect1_depth", 0) != second.capture("kinect1_depth", 0)).mean() > 0.5


@pytest.mark.parametrize("turn", [(0, 0, 0), (np.pi / 2, 0, 0), (2.0, -1.0, 0.7)])
def test_truth_explains_the_depth_in_any_world(tmp_path, turn):
    T_world_old = np.eye(4)
    T_world_old[:3] = np.column_stack([Rotation.from_rotvec(turn).as_matrix(), (3, -2, 5)])
    simulate(tmp_path, replace(QUICK, rig=small_rig("v1", T_world_old), frames=12, in_step=True))
    take, truth = open_take(tmp_path), read_truth(tmp_path)
    stored, labels = np.load(tmp_path / "truth.npz"), truth.labels
    assert labels.up @ T_world_old[:3, 1] > np.cos(np.radians(4))

    frame = 1
    assert frame not in stored["mesh_frame"]
    surface = truth.surface(frame)
    for camera in truth.rig.of_kind("depth"):
        error = depth_error(take, camera, frame, surface.clothed, surface.clothed_faces)
        assert len(error) > 300
        assert 0.001 < np.median(np.abs(error - np.median(error))) < 0.008
        assert abs(np.median(error)) < 0.02
    assert abs((surface.clothed @ labels.up).min() - labels.floor_height) < 0.03

    parameters = (torch.tensor(v) for v in (labels.betas, labels.pose, labels.transl))
    body = load_body()(*parameters)
    np.testing.assert_allclose(body.joints, labels.joints, atol=1e-4)
    beyond_model = np.linalg.norm(body.vertices[-1].numpy() - stored["naked"][-1], axis=1)
    assert 0.0003 < beyond_model.mean() < 0.01


def test_each_view_shows_its_own_instant(tmp_path):
    studio = simulate(tmp_path, replace(QUICK, action="running", drop_rate=0))
    take, truth, subject = open_take(tmp_path), read_truth(tmp_path), studio.scene.actors[0]
    camera = min(truth.rig.of_kind("depth"), key=lambda c: truth.view_times[c.name][2])
    then, label = truth.view_times[camera.name][2], truth.labels.time[2]
    assert label - then > 0.01
    errors = [
        depth_error(take, camera, 2, subject.at(t).clothed[0], subject.person.clothed_faces)
        for t in (then, label)
    ]
    own, late = (np.median(np.abs(error - np.median(errors[0]))) for error in errors)
    assert late > 2 * own


@pytest.mark.parametrize("devices", [("polar", "kinect1", "kinect2"), ("kinect1", "kinect2")])
def test_truth_holds_at_the_takes_own_label_times(tmp_path, devices):
    rig = QUICK.rig.only_devices(devices)
    simulate(tmp_path, replace(QUICK, rig=rig, frames=10, drop_rate=0.3))
    take, truth = open_take(tmp_path), read_truth(tmp_path)
    times = take.label_times(take.frames)
    np.testing.assert_allclose(truth.labels.time[take.frames], times, atol=2e-6)
    for camera in rig.of_kind("depth"):
        true, frames = truth.view_times[camera.name], take.frames_of(camera)
        assert frames.tolist() == np.flatnonzero(np.isfinite(true)).tolist() != list(range(10))
        np.testing.assert_allclose(take.view_times(camera, frames), true[frames], atol=0.003)


def test_without_timestamps_truth_holds_at_the_depth_cameras_mean(tmp_path):
    truth = simulate(tmp_path, replace(QUICK, timestamps=False, drop_rate=0)).truth
    assert not list(tmp_path.rglob("timestamps.csv"))
    views = [truth.view_times[camera.name] for camera in truth.rig.of_kind("depth")]
    np.testing.assert_allclose(truth.labels.time, np.mean(views, axis=0))


def test_the_written_rig_is_a_few_millimetres_wrong(every_sensor):
    written, true = open_take(every_sensor[0]).rig, read_truth(every_sensor[0]).rig
    centre = np.array([[0.0, 1.0, 0.0]])
    for camera in true.of_kind("depth"):
        assert (
            0.0005
            < np.linalg.norm(written[camera.name].unproject(*camera.project(centre)) - centre)
            < 0.015
        )
        depth, infrared = written[camera.name], written.sibling(camera, "infrared")
        np.testing.assert_allclose(infrared.K, depth.K)
        np.testing.assert_allclose(infrared.T_camera_world, depth.T_camera_world, atol=1e-9)
    exact = Studio(replace(QUICK, calibration_error=0))
    assert exact.rig is exact.true_rig


@pytest.mark.parametrize(("seed", "action"), [(0, "kicking"), (1, "walking"), (2, "lying")])
def test_furniture_and_the_bystander_stand_near_the_subject_but_clear(seed, action):
    scene = Studio(replace(QUICK, seed=seed, action=action, frames=90, bystander=True)).scene
    subject, other = (
        np.concatenate([actor.at(t).clothed[0, ::20, ::2] for t in np.arange(0, 6, 0.4)])
        for actor in scene.actors
    )
    furniture = scene.room.vertices[24:, ::2]
    assert 0.05 < KDTree(subject).query(furniture)[0].min() < 1.2
    assert 0.05 < KDTree(subject).query(other)[0].min() < 1.8
    assert KDTree(other).query(furniture)[0].min() > 0.02


def test_a_sitter_has_a_seat():
    scene = Studio(replace(QUICK, action="sitting", frames=45)).scene
    pelvis = scene.actors[0].at(2.5).joints[0, 0]
    near = np.linalg.norm((scene.room.vertices - pelvis)[:, ::2], axis=1) < 0.35
    assert 0.03 < pelvis[1] - scene.room.vertices[near, 1].max() < 0.2


def test_the_command_plays_a_whole_motion_file_on_a_rig_file(cli, data, tmp_path):
    write_rig(tmp_path / "rig.json", replace(QUICK.rig, fps=2))
    clip = data / "motion" / "09_01.bvh"
    common = ("simulate", "--rig", tmp_path / "rig.json", "--motion", clip, "--sensors", "Depth")
    assert cli(*common, "--out", tmp_path / "a").code == 0
    pelvis = read_truth(tmp_path / "a").labels.joints[:, 0]
    assert len(pelvis) == 3 and np.linalg.norm(pelvis[-1] - pelvis[0]) > 2
    assert "lasts 1.2 s" in cli(*common, "--out", tmp_path / "b", "--seconds", 5).err


def test_a_take_is_never_overwritten(every_sensor):
    out, studio = every_sensor
    before = digests(out)
    with pytest.raises(PhspdError, match="never overwritten"):
        simulate(out, studio.settings)
    assert digests(out) == before


def test_an_interrupted_take_resumes_only_with_its_own_settings(tmp_path, monkeypatch):
    simulate(tmp_path / "whole", QUICK)
    capture, captured = Studio.capture, []

    def interrupted(studio, name, time):
        if time > 0.09:
            raise KeyboardInterrupt
        return capture(studio, name, time)

    monkeypatch.setattr(Studio, "capture", interrupted)
    with pytest.raises(KeyboardInterrupt):
        simulate(tmp_path / "cut", QUICK)
    assert json.loads((tmp_path / "cut" / "take.json").read_text())["status"] == "aborted"

    monkeypatch.setattr(Studio, "capture", lambda *a: captured.append(a[2]) or capture(*a))
    for other in ({"seed": 1}, {"clothes_m": 0.01}, {"rig": small_rig("v2")}):
        with pytest.raises(PhspdError, match="never overwritten"):
            simulate(tmp_path / "cut", replace(QUICK, **other))
    simulate(tmp_path / "cut", QUICK)
    assert min(captured) > 0.09
    assert digests(tmp_path / "cut") == digests(tmp_path / "whole")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--rig", "v3"), "Choose from: v1, v2"),
        (("--rig", "absent.json"), "absent.json"),
        (("--motion", "absent.bvh"), "absent.bvh"),
        (("--action", "flying"), "boxing"),
        (("--action", "boxing", "--motion", "a.bvh"), "not both"),
        (("--frames", "3", "--seconds", "1"), "not both"),
        (("--frames", "0"), "frames is 0"),
        (("--frames", "100000"), "up to 3600"),
        (("--seconds", "nan"), "seconds is nan"),
        (("--person-seed", "-1"), "seed is -1"),
        (("--sensors", "sonar"), "depth, keypoints"),
        (("--sensors", "event"), "no camera for event"),
    ],
)
def test_bad_options_are_named_and_nothing_is_written(cli, tmp_path, options, message):
    outcome = cli("simulate", "--out", tmp_path / "take", *options)
    assert outcome.code == 1 and message in outcome.err
    assert not (tmp_path / "take").exists()


def test_truth_of_the_first_format_still_opens():
    truth = read_truth(STORED / "truth_v1.npz")
    assert truth.labels.joints.shape == (1, 24, 3)
    assert truth.rig.devices == ("polar", "kinect1")
    assert -0.04 < truth.view_times["kinect1_depth"][0] < 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"truth_version": 2}, "Upgrade"),
        ({"person_seed": 77}, "another"),
        ({"rig": "{"}, "damaged"),
    ],
)
def test_truth_that_cannot_be_trusted_is_refused(every_sensor, tmp_path, change, message):
    write_arrays(tmp_path / "truth.npz", read_arrays(every_sensor[0] / "truth.npz") | change)
    with pytest.raises(PhspdError, match=message):
        read_truth(tmp_path).surface(1)
