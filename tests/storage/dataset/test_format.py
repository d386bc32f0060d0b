import hashlib
import io
import json
import pickle
import tarfile
from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phspd.errors import PhspdError
from phspd.polarization.mosaic import split_mosaic
from phspd.storage.dataset.checksums import verify_dataset
from phspd.storage.dataset.frames import Frame, View, crop_view
from phspd.storage.dataset.layout import slug, writing_dataset
from phspd.storage.dataset.reader import Dataset
from phspd.storage.dataset.records import TakeInfo
from phspd.storage.dataset.writer import TakeWriter
from phspd.storage.labels import read_labels
from tests.storage.dataset.made_up import made_up_frame, write_dataset

FRAMES = {0: made_up_frame(0), 2: made_up_frame(2), 7: made_up_frame(7, betas=16)}
TAKES = {("day 1/Zoë", "s1"): [FRAMES[0], FRAMES[2]], ("b", "<b>|s2"): [FRAMES[7]]}


@pytest.fixture
def path(tmp_path):
    write_dataset(tmp_path / "set", TAKES)
    return tmp_path / "set"


def assert_same(sample, frame):
    assert (sample.frame, sample.time) == (frame.frame, frame.time)
    for read, given_view in zip(sample.views, frame.views, strict=True):
        assert read.image.dtype == given_view.image.dtype
        assert np.array_equal(read.image, given_view.image)
        assert np.array_equal(read.mask, given_view.mask)
        for name in ("K", "distortion", "T_camera_world"):
            assert np.array_equal(getattr(read.camera, name), getattr(given_view.camera, name))
    np.testing.assert_allclose(sample.polarization.normals, frame.views[0].normals, atol=5e-5)
    np.testing.assert_allclose(sample.main.confidence, frame.views[0].confidence, atol=2e-3)
    assert sample.color.normals is None
    assert all(map(np.array_equal, sample.label, frame.label))
    assert np.array_equal(sample.points, frame.arrays["points"])
    assert np.array_equal(sample.events, frame.arrays["events"])


def test_every_frame_reads_back_as_written(path):
    dataset = pickle.loads(pickle.dumps(Dataset(path)))  # as a DataLoader's workers get it
    assert dataset.index["frame"].tolist() == [7, 0, 2]
    assert dataset.index["subject"].tolist() == ["<b>|s2", "s1", "s1"]
    assert dataset.index.filter(like="has_").all(axis=None)
    for sample in dataset:
        assert_same(sample, FRAMES[sample.frame])
    assert_same(dataset.find("day 1/Zoë", 2), FRAMES[2])


def test_labels_come_at_once_in_the_order_of_a_subset(path):
    dataset = Dataset(path)
    labels = dataset.subset([2, 0, 1]).labels()
    assert np.array_equal(labels.joints, [FRAMES[f].label.joints for f in (2, 7, 0)])
    assert np.array_equal(labels.betas[0], [*FRAMES[2].label.betas, *[0] * 6])
    assert [s.frame for s in dataset.subset(dataset.index["subject"] == "s1")] == [0, 2]
    assert len(dataset.subset([]).labels().joints) == 0
    assert dataset.take_arrays("b")["floor_height"] == -1.5
    assert read_labels(next(path.glob("takes/b-*"))).up.tolist() == [0, -1, 0]


def test_plain_tools_read_it(path):
    row = pd.read_parquet(path / "index.parquet").iloc[0]
    shard = next(path.glob("takes/b-*/frames.tar"))
    with tarfile.open(shard) as tar:
        members = {member.name: tar.extractfile(member).read() for member in tar}
    record = shard.read_bytes()[row.record_offset :][: row.record_size]
    assert record == members["000007.json"]
    assert np.allclose(json.loads(record)["label"]["joints"], FRAMES[7].label.joints)
    mosaic = np.frombuffer(members["000007.polarization.image.png"], np.uint8)
    assert np.array_equal(cv2.imdecode(mosaic, cv2.IMREAD_UNCHANGED), FRAMES[7].views[0].image)
    points = np.load(io.BytesIO(members["000007.points.npy"]), allow_pickle=False)
    assert np.array_equal(points, FRAMES[7].arrays["points"])

    sums = dict(line.split()[::-1] for line in (path / "SHA256SUMS").read_text().splitlines())
    files = {p.relative_to(path).as_posix() for p in path.rglob("*") if p.is_file()}
    assert set(sums) == {name for name in files if not name.startswith(("work/", "SHA256"))}
    assert all(hashlib.sha256((path / n).read_bytes()).hexdigest() == d for n, d in sums.items())
    for entry in json.loads((path / "croissant.json").read_text())["distribution"]:
        assert entry["sha256"] == sums[entry["contentUrl"]]


def test_the_card_counts_frames_and_keeps_names_as_text(path):
    card = (path / "README.md").read_text(encoding="utf-8")
    assert "| v1 s1 |  | 1 | 9 | 2 | 7 |" in card
    assert "| Total |  | 2 | 18 | 3 | 15 |" in card
    assert r"\<b\>\|s2" in card


def test_the_fingerprint_and_revision_follow_the_content(path, tmp_path):
    first = Dataset(path).manifest
    assert write_dataset(tmp_path / "copy", dict(reversed(TAKES.items()))) == first
    assert write_dataset(path, TAKES).revision == 1
    changed = replace(FRAMES[7], arrays={"points": np.zeros((5, 3))})
    second = write_dataset(path, TAKES | {("b", "<b>|s2"): [changed]})
    assert (second.revision, second.fingerprint == first.fingerprint) == (2, False)
    assert len(list((path / "takes").iterdir())) == 2


def test_frames_may_lack_anything_and_channels_stay_channels(tmp_path):
    camera = FRAMES[0].views[0].camera
    channels = split_mosaic(FRAMES[0].views[0].image)
    frames = [Frame(0, 0.0, [View(camera, channels)]), Frame(1, 0.1, [View(camera)])]
    write_dataset(tmp_path, {("a", "s"): frames, ("empty", "s"): []})
    dataset = Dataset(tmp_path)
    assert np.array_equal(dataset[0].main.image, channels)
    assert dataset.index["has_polarization"].tolist() == [True, False]
    bare = dataset[1]
    assert bare.main.image is bare.main.mask is bare.color is bare.label is bare.points is None


@given(st.integers(-20, 20), st.integers(-20, 20), st.integers(1, 30), st.integers(1, 30))
def test_a_crop_has_the_same_pixels_on_the_same_rays(left, top, width, height):
    view = FRAMES[0].views[0]
    crop = crop_view(view, (left, top, width, height))
    padded = np.pad(split_mosaic(view.image), ((0, 0), (60, 60), (60, 60)))
    assert np.array_equal(
        split_mosaic(crop.image), padded[:, 60 + top :, 60 + left :][:, :height, :width]
    )
    point = np.array([0.1, -0.2, 2.0])
    assert np.allclose(crop.camera.project(point)[0], view.camera.project(point)[0] - [left, top])


def test_damage_is_found_and_named(path, cli):
    assert cli("dataset", "verify", path).code == 0
    shard = next(path.glob("takes/b-*/frames.tar"))
    shard.write_bytes(shard.read_bytes()[:900])
    (path / "croissant.json").unlink()
    name = shard.relative_to(path).as_posix()
    assert verify_dataset(path) == {
        name: "differs from its checksum",
        "croissant.json": "is missing",
    }
    outcome = cli("dataset", "verify", path)
    assert outcome.code == 1
    assert name in outcome.err
    with pytest.raises(PhspdError, match="cut short"):
        Dataset(path)[0]


def test_a_newer_format_and_a_mixed_copy_are_refused(path):
    manifest = json.loads((path / "dataset.json").read_text(encoding="utf-8"))
    for change, message in (({"version": 2}, "Upgrade"), ({"fingerprint": "0"}, "revisions")):
        (path / "dataset.json").write_text(json.dumps(manifest | change))
        with pytest.raises(PhspdError, match=message):
            Dataset(path)


def test_a_failed_take_leaves_nothing(tmp_path):
    with pytest.raises(ValueError, match="order"), TakeWriter(tmp_path, TakeInfo("a", "s")) as w:
        w.add(FRAMES[2])
        w.add(FRAMES[0])
    assert not list((tmp_path / "takes").iterdir())


def test_only_its_maker_writes_a_dataset_and_one_at_a_time(path, tmp_path):
    def enter(folder, origin):
        with writing_dataset(folder, origin):
            pass

    with writing_dataset(path, "synthesize"), pytest.raises(PhspdError, match="Another build"):
        enter(path, "synthesize")
    with pytest.raises(PhspdError, match="would replace it"):
        enter(path, "build")
    with pytest.raises(PhspdError, match="not a dataset"):
        enter(tmp_path, "build")


def test_folder_names_are_safe_and_distinct():
    names = ["a/b", "a_b", "A_b", "..", "", "nul", "ü", "ö", "x" * 300, "x" * 301]
    slugs = [slug(name) for name in names]
    assert len(set(slugs)) == len(names)
    assert all(name.isascii() and name.replace("_", "").isalnum() for name in slugs)
    assert max(map(len, slugs)) < 80
    assert "nul" not in slugs


def test_the_first_format_still_opens(request):
    stored = request.config.rootpath / "tests" / "stored" / "dataset_v1"
    assert verify_dataset(stored) == {}
    assert_same(Dataset(stored)[0], FRAMES[2])
