import shutil
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import torch

from phspd.benchmark.metrics.nearest import NearestSearch
from phspd.benchmark.metrics.normals import angles_deg
from phspd.benchmark.predicting import observe
from phspd.benchmark.synthetic.plan import FREE, plan_takes
from phspd.benchmark.synthetic.rendering import render_take
from phspd.benchmark.synthetic.settings import SIZES, SynthesisSettings
from phspd.benchmark.synthetic.synthesizing import synthesize
from phspd.benchmark.views import label_in_view
from phspd.body.girths import measure_body
from phspd.body.loading import load_body
from phspd.geometry.mesh import unit, vertex_normals
from phspd.geometry.raster import rasterise
from phspd.polarization.stokes import channels_to_stokes
from phspd.simulation.person import make_person
from phspd.storage.dataset.finishing import finish_dataset
from phspd.storage.dataset.reader import Dataset
from phspd.storage.dataset.records import About
from tests.benchmark.micro import MICRO, micro_dataset
from tests.benchmark.submissions import scored_frames


@pytest.mark.parametrize(("size", "frames"), [("tiny", 288), ("small", 3072), ("full", 18816)])
def test_people_clothes_and_motions_are_disjoint_between_parts(size, frames):
    takes = plan_takes(SynthesisSettings(SIZES[size]))
    assert sum(take.frames for take in takes) == frames
    assert len({take.person_seed for take in takes}) == 27
    assert len({take.seed("outfit") for take in takes}) == len(takes)
    parts = [[t for t in takes if t.part == part] for part in ("train", "validation", "test")]
    for one, other in combinations(parts, 2):
        assert not {t.person_seed for t in one} & {t.person_seed for t in other}
        assert {t.action for t in one} & {t.action for t in other} == {FREE}
    assert all({t.group for t in part} == {"slow", "medium", "fast", FREE} for part in parts)


def test_another_outfit_keeps_the_body():
    one, other = (make_person(5, detail=0, outfit_seed=seed) for seed in (1, 2))
    assert (one.betas == other.betas).all()
    assert one.outfit != other.outfit


def test_labels_surfaces_points_and_both_views_agree():
    frames, body = scored_frames(), load_body()
    for sample in frames.subset(slice(0, None, 3)):
        clothed = sample.array("clothed")
        faces = frames.take_arrays(sample.take.name)["clothed_faces"]
        assert np.median(NearestSearch(clothed[faces]).find(sample.points)[0]) < 0.01
        for name, view in (("polarization", sample.polarization), ("color", sample.color)):
            label = label_in_view(sample, name)
            joints = body.skeleton(*map(torch.from_numpy, label[:3])).joints.numpy()
            assert joints == pytest.approx(label.joints, abs=1e-4)
            raster = rasterise(view.camera, clothed, faces)
            assert (raster.mask != view.mask).sum() < 0.02 * view.mask.sum()
            normals = vertex_normals(clothed, faces) @ view.camera.T_camera_world[:3, :3].T
            assert np.median(angles_deg(raster.interpolate(normals), view.normals)[view.mask]) < 0.1
            assert not view.mask[[0, -1]].any()
            assert max(view.box[2:]) > 0.7 * 64
        girths = sample.take.details["girths"]
        assert girths == pytest.approx(measure_body(body, sample.label.betas), abs=0.04)


def test_the_papers_polarization_shows_the_same_frames_and_follows_their_normals(tmp_path):
    take = plan_takes(SynthesisSettings(MICRO, polarization="paper"))[0]
    finish_dataset(tmp_path, [render_take(tmp_path, take)], About(), {})
    sample = Dataset(tmp_path)[0]
    realistic = Dataset(micro_dataset()).find(take.name, 0)
    assert (sample.color.image == realistic.color.image).all()
    assert (sample.main.normals == realistic.main.normals).all()
    assert not sample.main.image[:, ~sample.main.mask].any()
    _, s1, s2 = channels_to_stokes(observe(sample, "polarization").channels)
    x, y, _ = np.moveaxis(unit(sample.main.normals * [1, -1, 0]), -1, 0)
    assert (s1 * (x * x - y * y) + s2 * 2 * x * y).sum() > 0.7 * np.hypot(s1, s2).sum()


def test_an_interrupted_build_ends_with_the_same_fingerprint_in_another_process(cli, tmp_path):
    out = shutil.copytree(micro_dataset(), tmp_path / "dätä set")
    lost, kept, *_ = sorted((out / "takes").iterdir())[3:]
    shutil.rmtree(lost)
    (out / "dataset.json").unlink()
    written = (kept / "frames.tar").stat().st_mtime_ns
    manifest = synthesize(out, SynthesisSettings(MICRO), workers=1)
    assert manifest.fingerprint == Dataset(micro_dataset()).fingerprint
    assert (kept / "frames.tar").stat().st_mtime_ns == written
    assert "other settings" in cli("synthesize", "--size", "TINY", "--out", out).err
    assert cli("dataset", "verify", out).code == 0


def test_another_seed_gives_other_people():
    settings = SynthesisSettings(MICRO)
    one, other = ({t.person_seed for t in plan_takes(replace(settings, seed=s))} for s in (0, 1))
    assert not one & other
