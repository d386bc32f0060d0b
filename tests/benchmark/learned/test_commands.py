import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import trimesh

from phspd.benchmark.runs import train_method
from phspd.benchmark.splits import select_part
from phspd.learning.weights import read_tensors
from phspd.storage.dataset.reader import Dataset
from phspd.storage.images import read_image, write_image
from phspd.storage.labels import read_labels
from phspd.storage.normal_maps import read_normal_map
from tests.benchmark.micro import micro_dataset

TINY = {"preset": "tiny", "batch": 2}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "é run"
    train_method("humansfp", micro_dataset(), folder, steps=4, options=TINY)
    return folder


@pytest.fixture
def picture(tmp_path):
    """A raw mosaic that is not square, with its mask beside it."""
    view = select_part(Dataset(micro_dataset()), "test")[0].polarization.crop((-10, 0, 90, 64))
    write_image(tmp_path / "raw.png", view.image)
    write_image(tmp_path / "mask.png", 255 * view.mask.astype(np.uint8))
    return tmp_path / "raw.png", view


def test_both_stages_train_in_order_and_the_first_then_stays_as_it_is(run):
    (first, details), (second, _) = (
        read_tensors(run / f"{n}.safetensors") for n in ("normals", "shape")
    )
    assert (details["tally"]["steps"], details["size"], details["options"]["batch"]) == (2, 64, 2)
    assert all(second[f"first.network.{name}"].equal(values) for name, values in first.items())


def test_a_run_goes_on_to_a_larger_budget_and_is_scored(cli, run, tmp_path):
    dataset, longer, out = micro_dataset(), tmp_path / "longer", tmp_path / "submission"
    shutil.copytree(run, longer)
    options = "-o", "preset=tiny", "-o", "batch = 2"
    assert cli("train", "humansfp", dataset, "--out", longer, "--steps", 6, *options).code == 0
    assert read_tensors(longer / "shape.checkpoint.safetensors")[1]["tally"]["steps"] == 3
    assert cli("predict", longer, dataset, "--out", out, "-o", "refine=none").code == 0
    scored = cli("score", dataset, out, "--tasks", "normals,pose", "--json")
    metrics = json.loads(scored.out)["metrics"]
    assert 15 < metrics["mae_deg"] < 70
    assert 50 < metrics["pel_mpjpe_mm"] < 500


def test_one_image_gives_normals_a_body_and_pictures_without_lightning(run, picture, tmp_path):
    (file, view), out = picture, tmp_path / "out"
    code = "import sys; sys.modules['lightning'] = None; from phspd.cli.app import main; main()"
    lens = ",".join(map(str, view.camera.K[[0, 1, 0, 1], [0, 1, 2, 2]]))
    arguments = "predict", run, file, "--out", out, "--intrinsics", lens, "--box", "20,4,44,56"
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "synthetic" in done.stderr
    assert read_normal_map(out / "normals.png").shape == (64, 90, 3)
    (joints,) = read_labels(out).joints
    assert np.abs(view.camera.project(joints[0])[0] - (42, 32)).max() < 12
    assert np.linalg.norm(trimesh.load(out / "mesh.ply").centroid - joints[0]) < 0.4
    assert read_image(out / "overlay.png").shape == (64, 90, 3)


def test_heightfp_needs_no_run_but_a_mask(cli, picture, tmp_path):
    (file, view), out = picture, tmp_path / "out"
    assert "--mask" in cli("predict", "heightfp", file, "--out", out).err
    assert cli("predict", "heightfp", file, "--out", out, "--mask", tmp_path / "mask.png").code == 0
    assert (read_normal_map(out / "normals.png").any(axis=2) == view.mask).all()
    assert (
        "not empty"
        in cli("predict", "heightfp", file, "--out", out, "--mask", tmp_path / "mask.png").err
    )


def test_patches_train_and_predict_at_the_images_own_scale(cli, picture, tmp_path):
    options = {**TINY, "patches": True, "network": "stand-in", "batch": 50}
    train_method("deepsfp", micro_dataset(), tmp_path / "run", steps=1, options=options)
    assert cli("predict", tmp_path / "run", picture[0], "--out", tmp_path / "out").code == 0
    assert read_normal_map(tmp_path / "out" / "normals.png").any(axis=2).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("-o", "preset=huge"), "paper, small, tiny"),
        (("-o", "input=depth"), "normal, mask, image"),
        (("-o", "size=100"), "64 divides"),
        (("-o", "lr=-1"), "zero or more"),
        (("-o", "lr=nan"), "lr cannot be"),
        (("-o", "lr"), "NAME=VALUE"),
        (("--minutes", "0"), "above zero"),
    ],
)
def test_a_bad_option_is_refused_before_anything_is_written(cli, arguments, message, tmp_path):
    outcome = cli("train", "humansfp", micro_dataset(), "--out", tmp_path / "run", *arguments)
    assert outcome.code == 1
    assert message in outcome.err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--box", "80,0,30,30"), "90x64"),
        (("--box", "1,2,3"), "four numbers"),
        (("--intrinsics", "0,1,2,3"), "above zero"),
        (("-o", "preset=small"), "another network"),
    ],
)
def test_a_bad_prediction_is_refused(cli, run, picture, arguments, message, tmp_path):
    assert message in cli("predict", run, picture[0], "--out", tmp_path / "out", *arguments).err
    assert not (tmp_path / "out").exists()
