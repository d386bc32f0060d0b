"""Whole builds, with real fitting and real workers."""

import json
import shutil

import numpy as np
import pytest
import torch

from phspd.body.loading import load_body
from phspd.geometry.camera import transform_points
from phspd.simulation.truth import read_truth
from phspd.storage.dataset.checksums import verify_dataset
from phspd.storage.dataset.reader import Dataset
from phspd.storage.events import EventFile
from phspd.storage.opening import open_take


def test_local_workers_and_dask_build_the_same_true_dataset(small_take, tmp_path, cli):
    distributed = pytest.importorskip("distributed")
    takes = tmp_path / "takes"
    shutil.copytree(small_take, takes / "day 1" / "good")
    broken = shutil.copytree(small_take, takes / "day 1" / "broken")
    (broken / "rig.json").write_text("{")
    aborted = shutil.copytree(broken, takes / "aborted")
    (aborted / "take.json").write_text(json.dumps({"status": "aborted"}))

    outcome = cli("build", takes, "--out", tmp_path / "local", "--no-gpu")
    assert outcome.code == 1
    assert "aborted is skipped" in outcome.err
    assert "day 1/broken  " in outcome.err.partition("Takes that failed: 1")[2]
    assert "not valid JSON" in (tmp_path / "local/work/failures.csv").read_text()
    assert verify_dataset(tmp_path / "local") == {}
    dataset = Dataset(tmp_path / "local")
    assert list(dataset.takes) == ["day 1/good"]
    assert dataset.index.filter(like="has_").all(axis=None)
    assert_true_to_the_take(dataset, small_take)

    shutil.rmtree(broken)
    cluster = distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        local_directory=tmp_path,
    )
    with cluster:
        arguments = "--out", tmp_path / "dask", "--scheduler", cluster.scheduler_address
        assert cli("build", takes, *arguments, "--no-gpu").code == 0
    assert Dataset(tmp_path / "dask").fingerprint == dataset.fingerprint

    again = cli("build", takes, "--out", tmp_path / "local", "--no-gpu")
    assert (again.code, again.out.splitlines()[0]) == (0, "Takes built: 0. Up to date: 1.")
    assert not (tmp_path / "local/work/failures.csv").exists()


def assert_true_to_the_take(dataset, path):
    take, truth, sample = open_take(path), read_truth(path), dataset[1]
    T_polar_world = truth.rig["polar"].T_camera_world
    joints = transform_points(T_polar_world, truth.labels.joints[1])
    assert np.median(np.linalg.norm(sample.label.joints - joints, axis=1)) < 0.03
    posed = load_body().skeleton(*map(torch.from_numpy, sample.label[:3]))
    np.testing.assert_allclose(posed.joints, sample.label.joints, atol=1e-4)

    assert [view.camera.name for view in sample.views[:2]] == ["polar", "kinect2_color"]
    for view in sample.views[:-1]:
        assert np.array_equal(view.image, take.read(take.rig[view.camera.name], 1))
        pixels = view.camera.project(sample.points)[0]
        columns, rows = pixels[view.camera.contains(pixels)].round().astype(int).T
        assert view.mask[rows, columns].mean() > 0.8
    normals = sample.polarization.normals
    assert normals[normals.any(axis=-1)][:, 2].mean() < -0.5
    arrays = dataset.take_arrays(sample.take.name)
    heights = joints @ arrays["up"] - arrays["floor_height"]
    np.testing.assert_allclose(heights, truth.labels.joints[1, :, 1], atol=0.015)

    span = np.rint(1e6 * take.label_times(np.array([1, 2]))).astype(int)
    assert len(sample.events)
    assert np.array_equal(sample.events, EventFile(path / "event/events.aedat4").read(*span))


@pytest.mark.parametrize(
    ("takes", "options", "message"),
    [
        ("nowhere", (), "There is no"),
        ("empty", (), "holds no takes"),
        ("empty", ("--subjects", "none.csv"), "There is no none.csv"),
        ("empty", ("--frames", "9:2"), "not a range"),
    ],
)
def test_bad_arguments_get_a_message(tmp_path, cli, takes, options, message):
    (tmp_path / "empty").mkdir()
    outcome = cli("build", tmp_path / takes, "--out", tmp_path / "out", *options)
    assert outcome.code == 1
    assert message in outcome.err
