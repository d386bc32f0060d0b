import json
import shutil
import struct
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from phspd.benchmark.group_shape.measuring import open_shape_run
from phspd.benchmark.group_shape.occlusion import lie_on
from phspd.benchmark.group_shape.photos import read_photo
from phspd.benchmark.group_shape.proxy import COCO_POINTS
from phspd.benchmark.group_shape.synthesis import Photographer
from phspd.benchmark.group_shape.take_views import take_pictures
from phspd.benchmark.predicting import predict_dataset
from phspd.benchmark.scoring.score import score_submission
from phspd.benchmark.submission import Submission
from phspd.body.loading import load_body
from phspd.storage.images import encode_image, read_image, write_image
from phspd.storage.opening import open_take
from phspd.storage.openpose import COCO_17_NAMES, write_openpose
from tests.benchmark.micro import micro_dataset

POSE_MODULE = "mediapipe.python.solutions.pose"


@pytest.fixture(scope="module")
def pictures():
    return Photographer(load_body(), np.zeros((1, 24, 3)), 128).shoot([0], 2)[0]


@pytest.fixture
def photos(tmp_path, pictures, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, POSE_MODULE, None)
    folder = tmp_path / "people" / "Zoë 1"
    for number, picture in enumerate(pictures):
        write_image(folder / f"{number}.JPG", picture.image)
        write_image(folder / f"{number}_Mask.png", picture.mask.astype(np.uint8))
        people = np.zeros((2, 28, 3))
        people[1, COCO_POINTS] = np.nan_to_num(
            np.c_[picture.keypoints, picture.keypoints[:, 0] > 0]
        )
        people[0] = people[1] + [200, 0, 0]
        write_openpose(folder / f"{number}_keypoints.json", people)
    (folder / "._0.JPG").write_bytes(b"\0")
    return folder


def test_measure_prints_draws_and_never_overwrites(cli, run, photos, tmp_path):
    free = json.loads(cli("measure", run, photos, "--json").out)
    printed = cli("measure", run, *photos.glob("[01]*"), "--height", "1,80").out
    told = json.loads((tmp_path / "measurements-2" / "measurements.json").read_text())
    assert len(free["images"]) == len(told["images"]) == 2
    assert told["girths_m"]["height"] == 1.8
    assert f"{100 * told['girths_m']['waist']:.1f}" in printed and "90% interval" in printed
    for name, (low, high) in told["intervals_m"].items():
        assert low < told["girths_m"][name] < high
    assert np.ptp(told["intervals_m"]["height"]) < 0.2 * np.ptp(free["intervals_m"]["height"])
    assert read_image(tmp_path / "measurements-1" / "uncertainty.png").shape == (556, 768, 3)
    assert "not empty" in cli("measure", run, photos, "--out", photos).err


def test_a_turned_phone_picture_gives_its_subject_and_not_a_bystander(run, photos, pictures):
    sideways = encode_image(np.rot90(pictures[0].image).copy(), ".jpg")
    exif = b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, 0x112, 3, 1, 6, 0)
    segment = b"\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif
    (photos / "0.JPG").write_bytes(sideways[:2] + segment + sideways[2:])
    found = read_photo(open_shape_run(run)[0], photos / "0.JPG")
    np.testing.assert_array_equal(found.image[..., 0] > 127, pictures[0].mask)
    np.testing.assert_allclose(found.keypoints, pictures[0].keypoints, atol=1e-3)


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        (lambda mask: mask[::2, ::2], "64x64"),
        (lambda mask: ~mask, "white on a black"),
        (lambda mask: mask & False, "white on a black"),
        (lambda mask: np.eye(128, k=120, dtype=bool), "nobody's keypoints"),
        (None, "phspd[photos]"),
    ],
)
def test_a_bad_mask_is_named(cli, run, photos, pictures, mask, cause, tmp_path):
    (photos / "0_Mask.png").unlink()
    if mask:
        write_image(photos / "0.mask.png", mask(pictures[0].mask) * np.uint8(255))
    outcome = cli("measure", run, photos)
    assert outcome.code == 1 and cause in outcome.err
    assert [path.name for path in tmp_path.iterdir()] == ["people"]


def test_a_plain_photograph_goes_through_the_detector(run, photos, pictures, monkeypatch):
    picture = pictures[0]
    # MediaPipe's documented order. Its coordinates are shares of the image's sides.
    order = (
        "nose - left_eye - - right_eye - left_ear right_ear - - left_shoulder right_shoulder "
        "left_elbow right_elbow left_wrist right_wrist - - - - - - left_hip right_hip left_knee "
        "right_knee left_ankle right_ankle - - - -"
    )
    places = dict(zip(COCO_17_NAMES, (picture.keypoints + 0.5) / 128, strict=True))
    marks = [places.get(name, (0, 0)) for name in order.split()]
    marks = [SimpleNamespace(x=x, y=y, visibility=float(np.isfinite(x))) for x, y in marks]

    class Pose:
        def __init__(self, *, static_image_mode, enable_segmentation):
            assert static_image_mode and enable_segmentation

        def __enter__(self):
            return self

        def __exit__(self, *_):
            pass

        def process(self, image):
            assert image.dtype == np.uint8 and image.shape == (128, 128, 3)
            return SimpleNamespace(
                pose_landmarks=SimpleNamespace(landmark=marks), segmentation_mask=0.9 * picture.mask
            )

    monkeypatch.setitem(sys.modules, POSE_MODULE, SimpleNamespace(Pose=Pose))
    found = read_photo(open_shape_run(run)[0], shutil.copy(photos / "0.JPG", photos / "plain.jpg"))
    np.testing.assert_array_equal(found.mask, picture.mask)
    np.testing.assert_allclose(found.keypoints, picture.keypoints)


def test_a_take_is_measured_from_all_its_colour_cameras(cli, run, data, tmp_path):
    take, devices = data / "real-people" / "person2", "kinect0,kinect2,kinect5"
    outcome = cli("measure", run, take, "--devices", devices, "--out", tmp_path, "--json")
    names = [image["name"] for image in json.loads(outcome.out)["images"]]
    assert names == [f"{device}_color/0" for device in devices.split(",")]


def test_a_take_gives_the_frames_that_the_camera_has(data):
    pictures = take_pictures(open_take(data / "studio-take"), "polarization")
    assert [name.partition("/")[2] for name in pictures] == ["0", "15"]
    for picture in pictures.values():
        assert lie_on(picture.mask, picture.keypoints).sum() > 10


def test_taped_people_are_scored_against_their_tapes(cli, run, photos, tmp_path):
    chest = json.loads(cli("measure", run, photos, "--json").out)["girths_m"]["chest"]
    (tapes := tmp_path / "tapes.csv").write_text(
        f"subject;chest\nZOË 01;{100 * chest + 3}\n", "utf-8"
    )
    scores = json.loads(cli("score-groups", run, photos.parent, "--tapes", tapes, "--json").out)
    assert {score["group"] for score in scores} == {"1", "2", "1 x 8"}
    (pair,) = (s for s in scores if (s["group"], s["rule"]) == ("2", "corrected"))
    assert pair["rmse_cm"]["girths"] == pytest.approx(3, abs=0.02)
    assert pair["rmse_cm"]["waist"] is None
    tapes.write_text("subject,chest\nother,96\n")
    assert "no subject" in cli("score-groups", run, photos.parent, "--tapes", tapes).err


def test_the_table_agrees_with_a_submission_of_groups(cli, run, tmp_path):
    predict_dataset(run, micro_dataset(), tmp_path, options={"group": 2, "rule": "product"})
    betas = Submission(tmp_path).columns["betas"]
    assert len(np.unique(betas, axis=0)) == len(betas) / 2
    result = score_submission(micro_dataset(), tmp_path, tasks=["girths"])
    scores = json.loads(cli("score-groups", run, micro_dataset(), "--json").out)
    (pair,) = (s for s in scores if (s["group"], s["rule"]) == ("2", "product"))
    assert pair["rmse_cm"]["girths"] == pytest.approx(result.metrics["girth_rmse_cm"], abs=0.01)
    assert "corrected" in cli("score-groups", run, micro_dataset(), "--occlusion").out
