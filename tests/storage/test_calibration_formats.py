import shutil
import tomllib
from dataclasses import replace

import cv2
import numpy as np
import pytest
import tomli_w

from phspd.errors import PhspdError
from phspd.geometry.rig import Rig
from phspd.simulation.rigs import studio_rig
from phspd.storage.azure_calibration import azure_cameras
from phspd.storage.calibration_formats.matching import match_cameras, rename_cameras
from phspd.storage.calibration_formats.writing import save_rig
from phspd.storage.opening import open_take
from phspd.storage.rig_file import read_rig
from phspd.storage.rig_lookup import with_calibration

POINTS = np.random.default_rng(0).uniform([-0.5, 0.3, -0.5], [0.5, 1.7, 0.5], (50, 3))


def opencv_pixels(rotation, translation, K, distortion):
    arrays = (np.array(values, float) for values in (rotation, translation, K, distortion))
    return cv2.projectPoints(POINTS, *arrays)[0][:, 0]


def colour_only(rig):
    return Rig(rig.of_kind("color"))


def without_own_fields(path, scale=1.0):
    """The file as anipose itself would have written it."""
    content = tomllib.loads(path.read_text())
    kept = ("name", "size", "matrix", "distortions", "rotation")
    tables = {
        key: {k: t[k] for k in kept} | {"translation": [scale * x for x in t["translation"]]}
        for key, t in content.items()
        if key != "metadata"
    }
    path.write_text(tomli_w.dumps(tables))


@pytest.mark.parametrize("name", ["calibration.toml", "intri.yml"])
def test_a_rig_survives_the_round_trip(tmp_path, name):
    rig = rename_cameras(studio_rig("v2"), {"polar": "01", "event_gray": "caméra grise"})
    biased = (replace(c, depth_bias=0.004 * (c.kind == "depth")) for c in rig.cameras)
    rig = Rig(tuple(biased), fps=30)
    notes = save_rig(tmp_path / name, rig)
    assert len(notes) == 6 and "azure1_depth was refitted" in notes[0]
    back = read_rig(tmp_path / name)
    assert back.fps == 30 and back.calibrated
    for old, new in zip(rig.cameras, back.cameras, strict=True):
        for field in ("name", "kind", "device", "width", "height", "depth_bias"):
            assert getattr(old, field) == getattr(new, field)
        limit = 1.0 if len(old.distortion) > 5 else 1e-6
        assert np.abs(old.project(POINTS)[0] - new.project(POINTS)[0]).max() < limit


def test_easymocap_files_mean_the_same_to_opencv(tmp_path):
    rig = studio_rig("v1")
    save_rig(tmp_path / "intri.yml", rig)
    lenses, poses = (cv2.FileStorage(str(tmp_path / f"{p}tri.yml"), 0) for p in ("in", "ex"))
    for index, camera in enumerate(rig.cameras):
        name = poses.getNode("names").at(index).string()
        pose = [poses.getNode(f"{key}_{name}").mat() for key in ("R", "T")]
        lens = [lenses.getNode(f"{key}_{name}").mat() for key in ("K", "dist")]
        np.testing.assert_allclose(
            opencv_pixels(*pose, *lens), camera.project(POINTS)[0], atol=1e-6
        )


def test_anipose_tables_sort_as_text_into_the_rigs_order(tmp_path):
    rig = studio_rig("v2")
    save_rig(tmp_path / "c.toml", rig)
    content = tomllib.loads((tmp_path / "c.toml").read_text())
    assert [content[key]["name"] for key in sorted(content)[:-1]] == [c.name for c in rig.cameras]


@pytest.mark.parametrize("file", ["pose2sim/Calib_qualisys.toml", "charuco/camera_array.toml"])
def test_real_toml_files_project_as_opencv_does_however_they_are_saved(data, tmp_path, file):
    text = (data / file).read_text()
    (tmp_path / "c.TOML").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    content = tomllib.loads(text)
    tables = [t for t in content.get("cameras", content).values() if "matrix" in t]
    cameras = read_rig(tmp_path / "c.TOML").cameras
    for camera, table in zip(cameras, tables, strict=True):
        expected = opencv_pixels(
            *(table[k] for k in ("rotation", "translation", "matrix", "distortions"))
        )
        pixels, depth = camera.project(POINTS)
        inside = camera.contains(pixels) & (depth > 0)
        np.testing.assert_allclose(pixels[inside], expected[inside], atol=1e-6)
    assert sum(camera.contains(camera.project(POINTS)[0]).sum() for camera in cameras) > 30
    assert cameras[1].name in ("cam_02", "cam_1")


def test_iai_kinect2(data):
    rig = read_rig(data / "kinect2-calibration" / "calib_pose.yaml")
    depth, color = rig.of_kind("depth")[0], rig.of_kind("color")[0]
    assert (depth.K[0, 0], color.K[0, 0]) == pytest.approx((366.9476, 1059.9466))
    assert depth.depth_bias == pytest.approx(0.013354, abs=1e-6)
    assert color.position[0] - depth.position[0] == pytest.approx(0.052, abs=1e-3)
    kinect = studio_rig("v1").only_devices(["kinect2"])
    assert with_calibration(kinect, rig, data)["kinect2_depth"].depth_bias == depth.depth_bias


def test_azures_factory_file_serves_any_recording_mode(data):
    path = data / "azure-kinect" / "calibration.json"
    expected = Rig(tuple(azure_cameras(path.read_text(), "a", (512, 512), (2048, 1536)).values()))
    recorded = Rig(tuple(replace(c, K=np.eye(3)) for c in expected.cameras))
    for name, camera in match_cameras(recorded, read_rig(path)).items():
        np.testing.assert_allclose(camera.K, expected[name].K, atol=1e-9)
    assert len(match_cameras(recorded, read_rig(path))) == 3


def test_millimetres_are_recognised_and_an_unclear_unit_is_asked_for(cli, tmp_path):
    rig, path = colour_only(studio_rig("v1")), tmp_path / "c.toml"
    save_rig(path, rig)
    without_own_fields(path, 1000)
    np.testing.assert_allclose(read_rig(path).cameras[2].position, rig.cameras[2].position)
    without_own_fields(path, 0.1)
    with pytest.raises(PhspdError, match=r"stores no unit.*--unit"):
        read_rig(path)
    assert not read_rig(path, lenses_only=True).calibrated
    assert cli("rig", path, "--unit", "cm", "--out", tmp_path / "rig.json").code == 0
    np.testing.assert_allclose(read_rig(tmp_path).cameras[2].position, rig.cameras[2].position)


def named(*names):
    camera = studio_rig("v1")["kinect1_color"]
    return Rig(tuple(replace(camera, name=n, device=n, depth_unit=i) for i, n in enumerate(names)))


def test_names_are_matched_however_they_are_spelled_but_never_by_order():
    matched = match_cameras(named("Cam01", "camera 2"), named("2", "cam_1"))
    assert {name: camera.depth_unit for name, camera in matched.items()} == {
        "Cam01": 1,
        "camera 2": 0,
    }
    assert not match_cameras(named("cam1", "cam2", "cam3"), named("cam_0", "cam_1", "cam_2"))
    assert not match_cameras(named("left", "right"), named("a", "b"))


def test_a_colour_calibration_carries_each_kinects_depth_camera_with_it(tmp_path):
    true = Rig(studio_rig("v1").cameras[1:])
    by_device = rename_cameras(colour_only(true), {c.name: c.device for c in true.of_kind("color")})
    mounts = (
        replace(c, T_camera_world=c.T_camera_world @ true.sibling(c, "depth").T_world_camera)
        for c in true.cameras
    )
    rig = with_calibration(Rig(tuple(mounts), calibrated=False), by_device, tmp_path)
    assert rig.calibrated
    for camera in true.cameras:
        np.testing.assert_allclose(
            rig[camera.name].T_camera_world, camera.T_camera_world, atol=1e-9
        )


def test_easymocap_without_sizes_stands_in_for_a_takes_rig(data, tmp_path):
    own = open_take(data / "studio-take").rig
    save_rig(tmp_path / "intri.yml", own)
    lines = (tmp_path / "intri.yml").read_text().splitlines()
    own_keys = ("H_", "W_", "kind_", "device_", "depth_", "fps")
    (tmp_path / "intri.yml").write_text("\n".join(x for x in lines if not x.startswith(own_keys)))
    rig = open_take(data / "studio-take", rig=tmp_path).rig
    for old, new in zip(own.cameras, rig.cameras, strict=True):
        assert (old.kind, old.device, old.image_shape) == (new.kind, new.device, new.image_shape)
        np.testing.assert_allclose(old.project(POINTS)[0], new.project(POINTS)[0], atol=1e-3)


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("c.toml", "fisheye = false", "fisheye = true", "fisheye"),
        ("c.toml", "size", "sizes", "lacks 'size'"),
        ("c.toml", "matrix", "matrices", "no table"),
        ("c.toml", "rotation = [", "rotation = [1, ", "not a valid calibration"),
        ("c.toml", "]", "", "not a valid calibration"),
        ("intri.yml", "K_polar", "J_polar", "lacks 'K_polar'"),
        ("intri.yml", "rows: 3", "rows: 4", "not YAML"),
        ("intri.yml", "data: [", "data: " + "[" * 5000, "too large"),
    ],
)
def test_a_broken_file_is_refused_by_name(tmp_path, name, old, new, cause):
    save_rig(tmp_path / name, studio_rig("v1"))
    (tmp_path / name).write_text((tmp_path / name).read_text().replace(old, new))
    with pytest.raises(PhspdError, match=f"{name}.*{cause}"):
        read_rig(tmp_path / name)


def test_lenses_without_poses_are_not_exported_as_a_calibration(cli, data, tmp_path):
    shutil.copy(data / "charuco" / "camera_array.toml", tmp_path / "c.toml")
    text = (tmp_path / "c.toml").read_text().replace("translation =", "unused =")
    (tmp_path / "c.toml").write_text(text)
    assert not read_rig(tmp_path / "c.toml").calibrated
    assert "lacks poses" in cli("rig", tmp_path / "c.toml", "--out", tmp_path / "d.toml").err
