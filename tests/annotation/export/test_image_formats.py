"""Formats that lie over the take's images."""

import cv2
import numpy as np
import pytest
from pycocotools.coco import COCO


def test_coco_follows_each_cameras_own_instant(export, scene):
    path, printed = export("coco", "k.json")
    coco = COCO(str(path))
    images = {(image["camera"], image["frame"]): image for image in coco.imgs.values()}
    assert sorted(images) == [(name, f) for name in ("k_color", "p") for f in (2, 3, 5, 7, 8)]
    assert f"relative to {scene.take}" in printed
    names = coco.loadCats(coco.getCatIds("person"))[0]["keypoints"]

    def person(name):
        image = images[name, 8]
        (annotation,) = coco.loadAnns(coco.getAnnIds(image["id"]))
        picture = cv2.imread(str(scene.take / image["file_name"]))
        assert picture.shape[:2] == (image["height"], image["width"])
        points = dict(zip(names, np.reshape(annotation["keypoints"], (17, 3)), strict=True))
        return annotation, points, picture

    annotation, behind, picture = person("k_color")
    outline = (picture[..., 1] > 125).astype(np.uint8)
    np.testing.assert_allclose(annotation["bbox"], cv2.boundingRect(outline), atol=1.5)
    assert annotation["area"] == pytest.approx(outline.sum(), rel=0.03)
    one_frame_earlier = scene.rig["k_color"].project(scene.labels.joints[-2, 20])[0]
    np.testing.assert_allclose(behind["left_wrist"][:2], one_frame_earlier, atol=0.02)

    _, in_front, _ = person("p")
    in_one_channel = scene.rig["p"].project(scene.labels.joints[-1, 5])[0]
    np.testing.assert_allclose(in_front["right_knee"][:2], 2 * in_one_channel + 0.5, atol=0.02)
    # The colour camera stands behind the person's left shoulder.
    assert (in_front["right_eye"][2], behind["right_eye"][2], behind["left_ear"][2]) == (2, 1, 2)


def test_coco_copies_images_that_are_stored_mirrored(export, scene, tmp_path):
    root, _ = export("phspd", "root", "--smpl", scene.smpl_file, "--frames", "7:")
    rig = root / "CamParams0906.pkl"
    path, _ = export(
        "coco", "k.json", "--from", root, "--rig", rig, "--take", "subject04_group2_time1"
    )
    names = [image["file_name"] for image in COCO(str(path)).imgs.values()]
    assert "kinect1_color/000008.jpg" in names
    copy = cv2.imread(str(tmp_path / "k_images/kinect1_color/000008.jpg")).astype(float)
    assert np.abs(copy - cv2.imread(str(scene.take / "k_color/000008.jpg"))).mean() < 2


def test_the_video_has_every_frame_and_marks_the_bad_ones(export):
    video = cv2.VideoCapture(str(export("video", "v.mp4")[0]))
    assert video.get(cv2.CAP_PROP_FPS) == pytest.approx(20)
    frames = []
    while (frame := video.read()[1]) is not None:
        frames.append(frame.astype(int))
    marked = [frame[-10, -20, 2] - frame[-10, -20, 0] > 120 for frame in frames]
    assert marked == [False, False, True, False, True, False, False]
    blue_pixels = [(frame[..., 0] - frame[..., 2] > 40).sum() for frame in frames]
    assert blue_pixels[0] > 5000 > 100 > blue_pixels[4]
