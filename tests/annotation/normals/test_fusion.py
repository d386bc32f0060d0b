from dataclasses import replace

import cv2
import numpy as np
import pytest

from perf.normals import degrees_between, exact_normals, score
from phspd.annotation.annotate import annotate
from phspd.annotation.normals.fusion import SkippedFrameError
from phspd.annotation.normals.opening import open_fusion
from phspd.annotation.normals.settings import NormalSettings
from phspd.annotation.settings import AnnotationSettings
from phspd.simulation.props import box
from phspd.simulation.truth import Surface
from phspd.storage.images import read_image, write_image
from phspd.storage.labels import write_labels
from phspd.storage.opening import open_take

FRAME = 2


def fused(take, **settings):
    return open_fusion(take, take / "truth.npz", NormalSettings(**settings)).frame(FRAME)


def scored(result, studio):
    return score(result, studio.true_rig[result.camera], studio.truth.surface(FRAME))


@pytest.fixture(scope="module")
def result(boxing):
    return fused(boxing[0])


def test_accuracy_on_a_simulated_take(boxing, result):
    error, _, detail, covered, outside, overlap = scored(result, boxing[1])
    assert error < min(7, scored(fused(boxing[0], recipe="paper"), boxing[1])[0] / 2)
    assert (detail > 0.6, covered > 93, outside < 5, overlap > 0.92) == (True,) * 4


def test_accuracy_on_the_independent_take_with_fitted_labels(data, tmp_path):
    take, truth = open_take(data / "studio-take"), np.load(data / "studio-take.truth.npz")
    annotate(take, tmp_path, AnnotationSettings(frames=range(13, 18), pictures=0))
    surface = Surface(truth["naked"][1], truth["faces"], truth["clothed"][1], truth["faces"])
    found = open_fusion(take.path, tmp_path).frame(15)
    error, _, detail, covered, _, _ = score(found, take.rig["polar"], surface)
    assert (error < 6.5, detail > 0.6, covered > 93) == (True,) * 3


def test_confidence_ranks_the_errors(boxing, result):
    surface = boxing[1].truth.surface(FRAME)
    truth = exact_normals(boxing[1].true_rig["polar"], surface.clothed, surface.clothed_faces)
    assert np.array_equal(result.confidence > 0, result.normals.any(-1))
    both = truth.any(-1) & (result.confidence > 0)
    errors = degrees_between(truth, result.normals)[both][result.confidence[both].argsort()]
    worst, _, _, best = (quarter.mean() for quarter in np.array_split(errors, 4))
    assert worst > 2 * best


def test_a_colour_camera_gets_its_mask_and_box(boxing, result):
    studio = boxing[1]
    time = studio.truth.view_times["kinect2_color"][FRAME]
    material = studio.scene.view(studio.true_rig["kinect2_color"], time).material
    truth, mask = (material >= 0) & (material < 4), result.masks["kinect2_color"]
    assert (truth & mask).sum() > 0.9 * (truth | mask).sum()
    expected = cv2.boundingRect(truth.view(np.uint8))
    assert result.boxes["kinect2_color"] == pytest.approx(expected, abs=6)


def test_lagging_views_are_carried_to_the_instant_of_the_target(boxing, take):
    """With each depth image renamed to the next frame, only its timestamp tells of the lag."""
    for folder in take.glob("*_depth"):
        for frame in range(3, -1, -1):
            (folder / f"{frame:06d}.png").replace(folder / f"{frame + 1:06d}.png")
    unaware = scored(fused(take, neighbours=0, align=False), boxing[1])[0]
    for folder in take.glob("*_depth"):
        times = np.loadtxt(folder / "timestamps.csv", delimiter=",", skiprows=1)[:4, 1]
        rows = "".join(f"{frame},{time}\n" for frame, time in enumerate(times, 1))
        (folder / "timestamps.csv").write_text(f"frame,time\n{rows}")
    aware = scored(fused(take, neighbours=0, align=False), boxing[1])[0]
    usual = scored(fused(boxing[0], neighbours=0, align=False), boxing[1])[0]
    assert aware < 1.25 * usual < unaware


def test_what_no_depth_camera_saw_stays_empty(boxing, take):
    chest = boxing[1].truth.labels.joints[FRAME, 3]
    for camera in boxing[1].rig.of_kind("depth"):
        row = int(camera.project(chest)[0][1])
        for file in (take / camera.name).glob("*.png"):
            depth = read_image(file)
            depth[row - 25 : row + 25] = 0
            write_image(file, depth)
    result = fused(take)
    column, row = boxing[1].rig["polar"].project(chest)[0].astype(int)
    patch = np.s_[row - 5 : row + 5, column - 10 : column + 10]
    assert result.masks["polar"][patch].all()
    assert not result.normals[patch].any()


def test_what_furniture_hides_from_the_target_is_left_out(boxing, take, result):
    studio = boxing[1]
    pelvis, polar = studio.truth.labels.joints[FRAME, 0], studio.rig["polar"]
    centre = pelvis + 0.8 * (polar.position - pelvis) / np.linalg.norm(polar.position - pelvis)
    screen = box((0.25, 0.2, 0.03), centre - (0, 0.1, 0), (0.5, 0.5, 0.5))
    for camera in studio.rig.of_kind("depth"):
        time = studio.truth.view_times[camera.name][FRAME]
        write_image(take / camera.name / "000002.png", studio.capture(camera.name, time, [screen]))
    column, row = polar.project(pelvis)[0].astype(int)
    patch = np.s_[row - 15 : row + 15, column - 15 : column + 15]
    hidden = fused(take)
    assert result.masks["polar"][patch].all()
    assert not hidden.masks["polar"][patch].any()
    assert not hidden.normals[patch].any()


def test_a_left_out_depth_camera_can_be_the_target(boxing):
    path, studio = boxing
    settings = NormalSettings(camera="kinect2_depth")
    fusion = open_fusion(path, path / "truth.npz", settings, devices=["kinect1", "kinect3"])
    assert set(fusion.alignment.views_m) == {"kinect1_depth", "kinect3_depth"}
    assert scored(fusion.frame(FRAME), studio)[1] < 10


def test_a_label_in_the_wrong_place_is_refused(boxing, tmp_path):
    labels = boxing[1].truth.labels
    write_labels(tmp_path, replace(labels, transl=labels.transl + np.float32([0.25, 0, 0])))
    with pytest.raises(SkippedFrameError, match="does not fit"):
        open_fusion(boxing[0], tmp_path).frame(FRAME)
