from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from phspd.annotation.checks.sanity import check_take
from phspd.annotation.keypoints.anatomy import TWIN
from phspd.annotation.keypoints.files import FileKeypoints
from phspd.errors import PhspdError
from phspd.geometry.rig import Rig
from phspd.geometry.rigid import vector_to_transform
from phspd.storage.opening import open_take
from phspd.storage.take import Take
from tests.annotation.staging import FLOOR, WALLS, depth_of, figure, ring, skeletons

PEOPLE = ((0.25, 0.1, 0.3), (-1.2, -0.9, 1.0))


class Staged(Take):
    """A subject and a bystander, who are there from frame `arrival` on."""

    def __init__(self, rig, kind="color", arrival=0, frames=1):
        super().__init__(Path("take"), "take", rig)
        self.kind, self.arrival, self.count = kind, arrival, frames

    def cast(self, frame):
        return PEOPLE if frame >= self.arrival else ()

    def frames_of(self, camera):
        return np.arange(self.count)

    def timestamps(self, camera):
        return {}

    def read(self, camera, frame):
        return _counts(self.rig[camera.name], self.cast(frame))

    def keypoint_files(self, camera):
        return {0: self.path} if camera.kind == self.kind else {}

    def keypoints(self, camera, frame):
        return skeletons(self.rig[camera.name], *(figure("standing", *p) for p in self.cast(frame)))


@cache
def _counts(camera, cast):
    depth = depth_of(camera, [FLOOR, *WALLS, *(figure("standing", *place).mesh for place in cast)])
    return np.rint(depth * 1000).astype(np.uint16)


class Spoiled(Take):
    """A take with a fault in the cameras whose names contain `where`."""

    def __init__(self, take, where, fault):
        self.take, self.hit = take, {c.name for c in take.rig.cameras if where in c.name}
        self.mirrored = self.hit if fault is mirror else set()
        cameras = tuple(fault(c) if c.name in self.hit else c for c in take.rig.cameras)
        super().__init__(take.path, take.name, Rig(cameras))

    def frames_of(self, camera):
        return self.take.frames_of(camera)

    def timestamps(self, camera):
        return {}

    def read(self, camera, frame):
        image = self.take.read(camera, frame)
        return image[:, ::-1] if camera.name in self.mirrored else image

    def keypoint_files(self, camera):
        return self.take.keypoint_files(camera)

    def keypoints(self, camera, frame):
        people = self.take.keypoints(camera, frame)
        if camera.name in self.mirrored:
            people = people[:, TWIN]
            people[..., 0] = camera.width - 1 - people[..., 0]
        return people


def mirror(camera):
    return camera


def invert(camera):
    return replace(camera, T_camera_world=camera.T_world_camera)


def in_millimetres(camera):
    T = camera.T_camera_world.copy()
    T[:3, 3] *= 1000
    return replace(camera, T_camera_world=T)


def with_opengl_axes(camera):
    return replace(camera, T_camera_world=np.diag([1, -1, -1, 1]) @ camera.T_camera_world)


def tenfold_depth(camera):
    return replace(camera, depth_unit=camera.depth_unit * 10)


def moved(scale):
    def move(camera):
        error = np.random.default_rng(list(camera.device.encode())).normal(0, scale, 6)
        T = vector_to_transform(error * (0.3, 0.3, 0.3, 1, 1, 1))
        return replace(camera, T_camera_world=camera.T_camera_world @ T)

    return move


def check(take):
    return check_take(take, FileKeypoints(take), take.frames)


def assert_blamed(take, cause):
    with pytest.raises(PhspdError, match=cause) as refusal:
        check(take)
    assert {c.name for c in take.rig.cameras if c.name in str(refusal.value)} == take.hit


@pytest.mark.parametrize(
    ("where", "fault", "cause"),
    [
        *((where, mirror, "mirrored") for where in ("", "color", "depth", "k1", "k1_c", "k1_d")),
        ("", invert, "inverted"),
        ("k2", invert, "inverted"),
        ("", in_millimetres, "in millimetres"),
        ("k0", with_opengl_axes, "OpenGL"),
        ("depth", tenfold_depth, r"depth_unit.*0\.001\."),
        ("k0_depth", tenfold_depth, r"depth_unit.*0\.001\."),
    ],
)
def test_each_fault_is_named_with_its_cameras(where, fault, cause):
    assert_blamed(Spoiled(Staged(ring()), where, fault), cause)


@pytest.mark.parametrize(
    ("where", "fault", "cause"),
    [("", mirror, "mirrored"), ("k1", invert, "inverted"), ("", tenfold_depth, "depth_unit")],
)
def test_faults_show_in_keypoints_from_depth_alone(where, fault, cause):
    assert_blamed(Spoiled(Staged(Rig(ring().of_kind("depth")), "depth"), where, fault), cause)


def test_faults_show_without_depth():
    assert check(Staged(ring(depth=False))) == []
    assert_blamed(Spoiled(Staged(ring(depth=False)), "", invert), "inverted")


@pytest.mark.parametrize("azimuths", [(0,), (0, 180), (-25, 40), (-25, 40, 130)])
def test_a_good_take_passes_with_a_few_centimetres_of_error(azimuths):
    assert check(Spoiled(Staged(ring(azimuths)), "", moved(0.02))) == []


def test_a_camera_that_was_moved_is_warned_of_and_a_foreign_rig_is_refused():
    def raised(camera):
        T = vector_to_transform([0, 0, 0, 0, -0.8, 0])
        return replace(camera, T_camera_world=camera.T_camera_world @ T)

    (warning,) = check(Spoiled(Staged(ring()), "k2", raised))
    assert "k2_color" in warning
    with pytest.raises(PhspdError, match="do not meet on one person"):
        check(Spoiled(Staged(ring()), "", moved(0.8)))


def test_a_take_with_nobody_is_refused_but_not_one_where_they_come_late():
    assert check(Staged(ring(), arrival=950, frames=1000)) == []
    with pytest.raises(PhspdError, match="Nobody"):
        check(Staged(ring(), arrival=1000, frames=1000))


@pytest.mark.parametrize("person", ["person0", "person2", "person4"])
def test_real_people_pass_unless_mirrored(data, person):
    take = open_take(data / "real-people" / person, devices=["kinect0", "kinect3", "kinect5"])
    assert check(take) == []
    assert_blamed(Spoiled(take, "", mirror), "mirrored")


def test_a_camera_that_misses_the_person_is_not_blamed_for_its_depth_unit():
    class FindsOnlyShrunkenPeople(FileKeypoints):
        """As a network may, in a pose that it does not know."""

        def detections(self, frames, depths):
            *others, last = super().detections(frames, depths)
            camera = self.cameras[-1]
            share = depths[0][camera.name].max() / take.depth(camera, 0).max()
            return [*others, last if 0.4 < share < 0.6 else [people[:0] for people in last]]

    take = Spoiled(Staged(Rig(ring().of_kind("depth")), "depth"), "k1", moved(0.8))
    with pytest.raises(PhspdError, match="do not meet on one person"):
        check_take(take, FindsOnlyShrunkenPeople(take), take.frames)
