"""What a second build redoes, keeps and removes."""

import json
import os
import shutil

import numpy as np
import pytest
import torch

from phspd.annotation.normals.fusion import NormalFusion
from phspd.annotation.settings import AnnotationSettings
from phspd.body.skeleton import KEYPOINT_NAMES
from phspd.errors import PhspdError
from phspd.geometry.camera import transform_points
from phspd.simulation.truth import read_truth
from phspd.storage.dataset.checksums import verify_dataset
from phspd.storage.dataset.layout import labels_folder
from phspd.storage.dataset.reader import Dataset
from phspd.storage.decisions import decide
from phspd.storage.images import read_image, write_image


def alter(path):
    image = read_image(path)
    image[0, 0] += 1
    write_image(path, image)


def test_only_what_a_change_affects_is_redone(lab):
    first, second = lab.add("a"), lab.add("b", "S01")
    lab.shapes = {"a": 0.1, "b": 0.3}
    fingerprint = lab.build().manifest.fingerprint
    assert lab.given_betas["a"] == lab.given_betas["b"] == (0.2,) * 10
    assert set(Dataset(lab.out).index["subject"]) == {"s1"}

    for stray in ("notes.txt", "kinect1_depth/._000001.png", "polar/Thumbs.db"):
        (first / stray).write_text("x")
    assert (lab.build().built, lab.surveyed) == ([], [])

    os.utime(first / "kinect1_depth/000001.png", (0, 0))
    assert (lab.build().manifest.fingerprint, lab.annotated) == (fingerprint, [])

    alter(second / "polar/000001.png")
    assert (lab.build().built, lab.annotated) == (["b"], [])
    stored = Dataset(lab.out).find("b", 1).polarization.image
    assert np.array_equal(stored, read_image(second / "polar/000001.png"))

    alter(second / "kinect1_depth/000001.png")
    lab.shapes["b"] += 0.001
    assert (lab.build().built, lab.annotated) == (["b"], ["b"])

    lab.add("c")
    assert (lab.build().built, lab.surveyed) == (["c"], [])
    assert lab.given_betas["c"] == (0.2,) * 10

    next(lab.out.glob("takes/a-*/frames.tar")).write_bytes(b"")
    assert (lab.build().built, lab.annotated) == (["a"], [])
    assert verify_dataset(lab.out) == {}


def test_a_stored_survey_with_fewer_betas_joins_a_new_one(lab):
    lab.add("a")
    second = lab.add("b")
    lab.shapes = {"a": 0.2, "b": 0.2}
    lab.build()
    alter(second / "kinect1_depth/000001.png")
    lab.shapes["b"], lab.num_betas = 0.6, 12
    lab.build()
    assert lab.given_betas["a"] == (0.4,) * 10 + (0.3,) * 2


def test_a_take_given_to_another_subject_leaves_the_first_ones_shape(lab):
    lab.add("a")
    other = lab.add("b")
    lab.shapes = {"a": 0.0, "b": 1.0}
    lab.build()
    (other / "take.json").write_text(json.dumps({"subject": "s2"}))
    lab.build()
    assert lab.given_betas == {"a": (0.0,) * 10, "b": (1.0,) * 10}


def test_decisions_choose_the_frames_and_outlast_annotation_and_renaming(lab):
    take = lab.add("a")
    lab.build()
    decide(labels_folder(lab.out, "a"), 1, 2, False)
    assert (lab.build().manifest.revision, lab.annotated) == (2, [])
    assert Dataset(lab.out).index["frame"].tolist() == [0, 2]
    assert "| s1 |  | 1 | 3 | 2 | 1 |" in (lab.out / "README.md").read_text()

    settings = {"annotation": AnnotationSettings(keypoints="files")}
    lab.build(**settings)
    assert lab.annotated == ["a"]
    take.rename(lab.takes / "renamed")
    lab.build(**settings)
    index = Dataset(lab.out).index
    assert (lab.annotated, set(index["take"]), [*index["frame"]]) == ([], {"renamed"}, [0, 2])
    record = json.loads((labels_folder(lab.out, "renamed") / "annotation.json").read_bytes())
    assert record["take"] == str((lab.takes / "renamed").resolve())

    decide(labels_folder(lab.out, "renamed"), 0, 9, False)
    assert not lab.build(**settings).failures
    assert len(Dataset(lab.out)) == 0


def test_a_mistake_or_a_missing_take_loses_nothing(lab):
    lab.add("a")
    absent = lab.add("b")
    whole = lab.build().manifest.fingerprint
    assert len(lab.build(devices=("kinnect1",)).failures) == 2
    assert (Dataset(lab.out).fingerprint, verify_dataset(lab.out)) == (whole, {})

    assert [pack.info.name for pack in lab.build(names=("A",)).manifest.takes] == ["a"]
    report = lab.build()
    assert (report.built, report.manifest.fingerprint) == ([], whole)

    shutil.rmtree(absent)
    shutil.rmtree(labels_folder(lab.out, "b"))
    assert "b has left the dataset" in lab.build().notes[0]
    assert (labels_folder(lab.out, "b") / "retired/frames.tar").exists()


def test_an_interrupted_build_goes_on_where_it_stopped(lab, monkeypatch):
    lab.add("a")
    fused, fuse = [], NormalFusion.frame

    def fuse_until_interrupted(fusion, frame):
        if frame == 2 and "stopped" not in fused:
            fused.append("stopped")
            raise KeyboardInterrupt
        fused.append(frame)
        return fuse(fusion, frame)

    monkeypatch.setattr(NormalFusion, "frame", fuse_until_interrupted)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    with pytest.raises(KeyboardInterrupt):
        lab.build()
    with pytest.raises(PhspdError, match="interrupted build"):
        Dataset(lab.out)
    lab.build()
    assert (lab.surveyed, lab.annotated, fused) == ([], [], [0, 1, "stopped", 2])
    assert Dataset(lab.out).index["has_normals"].tolist() == [True] * 3


def test_a_withdrawn_subject_leaves_no_trace_and_stays_out(lab, tmp_path):
    lab.add("kept")
    lab.add("zebra_here", "Zebra")
    deleted = lab.add("zebra_deleted", "Zebra")
    nameless = lab.add("zebra_nameless", "Zebra")
    table = tmp_path / "people.csv"
    table.write_text("subject,gender,consent\ns1,f,yes\nzebra,m,yes")
    lab.build(subjects=table)
    decide(labels_folder(lab.out, "zebra_here"), 0, 1, False)
    shutil.rmtree(deleted)
    (lab.add("zebra_broken", "Zebra") / "rig.json").write_text("{")
    (nameless / "take.json").write_text("{")
    report = lab.build()
    assert list(report.failures) == ["zebra_broken", "zebra_nameless"]
    assert (labels_folder(lab.out, "zebra_deleted") / "retired/frames.tar").exists()

    table.write_text("subject,gender,consent\ns1,f,yes\nzebra,m,withdrawn")
    report = lab.build()
    assert (report.built, report.failures) == ([], {})
    assert [(t.name, t.gender) for t in Dataset(lab.out).takes.values()] == [("kept", "female")]
    for path in lab.out.rglob("*"):
        assert "zebra" not in path.name
        assert path.is_dir() or b"zebra" not in path.read_bytes().lower()

    table.write_text("subject,consent\ns1,yes")
    assert "gives no consent" in lab.build().failures["zebra_here"]
    table.unlink()
    with pytest.raises(PhspdError, match="who may be in this dataset"):
        lab.build()


def test_blur_hides_the_face_in_every_view_and_is_remembered(lab):
    lab.add("a")
    lab.build()
    sharp = Dataset(lab.out)[1]
    before = [(view.image, view.normals) for view in sharp.views[:-1]]
    events = sharp.events
    fingerprint = lab.build(blur_faces=True).manifest.fingerprint
    assert lab.build().manifest.fingerprint == fingerprint
    assert (lab.annotated, len(list(lab.out.glob("takes/*")))) == ([], 1)

    sample, truth = Dataset(lab.out)[1], read_truth(lab.template)
    posed = truth.person.pose(
        *(v[1:2] for v in (truth.labels.pose, truth.labels.transl, truth.labels.time))
    )
    face = [
        KEYPOINT_NAMES.index(name)
        for name in KEYPOINT_NAMES
        if name.endswith(("nose", "eye", "ear"))
    ]
    face = transform_points(truth.rig["polar"].T_camera_world, posed.keypoints[0, face])
    for view, (image, normals) in zip(sample.views[:-1], before, strict=True):
        scale = len(image) // view.camera.height
        (left, top), (right, bottom) = np.percentile(view.camera.project(face)[0], [0, 100], axis=0)
        window = np.s_[int(top) - 1 : int(bottom) + 3, int(left) - 1 : int(right) + 3]

        def detail(pixels, scale=scale, window=window):
            plane = pixels[::scale, ::scale][window].astype(float)
            return (
                np.abs(np.diff(plane, 2, axis=0)).mean() + np.abs(np.diff(plane, 2, axis=1)).mean()
            )

        assert detail(view.image) < 0.4 * detail(image)
        if normals is not None:
            assert normals[window].any()
            assert not view.normals[window].any()
            assert (view.image != image).mean() < 0.04
    nose = sample.views[-1].camera.project(face)[0][0]

    def on_face(events):
        return (np.hypot(events["x"] - nose[0], events["y"] - nose[1]) < 3).sum()

    assert on_face(sample.events) == 0 < on_face(events)


def test_gaps_are_packed_openly_and_results_among_the_takes_are_not_takes(lab):
    take = lab.add("a")
    lab.add("waiting", uncollected="node2")
    (take / "polar/000000.png").unlink()
    damaged = bytearray((take / "polar/000002.png").read_bytes())
    damaged[len(damaged) // 2] ^= 1
    (take / "polar/000002.png").write_bytes(damaged)
    mosaic = read_image(take / "polar/000001.png")
    write_image(take / "polar/000001.png", np.dstack([mosaic] * 3))
    (lab.takes / "about.toml").write_text('name = "Mine"\nlicense = "CC-BY-4.0"')
    lab.out = lab.takes / "dataset"
    report = lab.build(color="nearest")
    assert "000002.png is damaged" in report.notes[0]
    assert "phspd collect" in report.skipped["waiting"]
    dataset = Dataset(lab.out)
    assert dataset.index["has_polarization"].tolist() == [False, True, False]
    assert np.array_equal(dataset[1].polarization.image, mosaic)
    assert [view.role for view in dataset[0].views] == ["polarization", "color", "event"]
    assert json.loads((lab.out / "croissant.json").read_bytes())["license"] == "CC-BY-4.0"
    published = [p for p in lab.out.rglob("*.*") if "work" not in p.relative_to(lab.out).parts]
    assert not any(b"my takes" in path.read_bytes() for path in published)
    again = lab.build(color="nearest")
    assert (again.built, again.failures) == ([], {})
