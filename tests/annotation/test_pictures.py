from dataclasses import replace

import cv2
import numpy as np
import pytest

from phspd.annotation.pictures import TILE_HEIGHT, TILE_WIDTH, draw_overlay, draw_views
from phspd.geometry.rig import Rig
from phspd.storage.folder_writer import FolderTakeWriter
from phspd.storage.opening import open_take
from tests.annotation.staging import depth_of, figure, ring

MESH = figure(x=0.9).mesh


@pytest.fixture
def take(tmp_path):
    """The person is bright on black in every view."""
    sensor, color = ring().cameras[:2]
    color = replace(color, distortion=np.array([-0.3, 0.1, 0, 0, 0]))
    polar = replace(sensor, name="polar", kind="polarization", device="polar")
    with FolderTakeWriter(tmp_path, Rig((polar, sensor, color)), lossless_color=True) as writer:
        depth = (depth_of(sensor, [MESH]) * 1000).astype(np.uint16)
        for frame in range(2):
            writer.write(sensor, frame, depth)
        writer.write(polar, 0, (depth > 0).repeat(2, 0).repeat(2, 1) * np.uint16(900))
        writer.write(color, 0, (depth_of(color, [MESH]) > 0) * np.uint8(255))
    return open_take(tmp_path)


def tinted(picture):
    return picture[..., 0] != picture[..., 2]


def tiles(sheet):
    """Without their captions."""
    return np.split(sheet[24:], sheet.shape[1] // TILE_WIDTH, axis=1)


def test_the_overlay_covers_the_bodys_pixels_and_no_others():
    camera, image = ring()["k0_color"], np.full((480, 640), 50, np.uint8)
    picture = draw_overlay(camera, image, MESH.vertices, MESH.faces)
    np.testing.assert_array_equal(tinted(picture), depth_of(camera, [MESH]) > 0)
    assert (image == 50).all()


def test_the_body_lies_on_the_person_in_every_kind_of_view(take):
    sheet = draw_views(take, 0, MESH.vertices, MESH.faces)
    assert (sheet.shape, sheet.dtype) == ((TILE_HEIGHT, 3 * TILE_WIDTH, 3), np.uint8)
    for tile in tiles(sheet):
        near_body = cv2.dilate(tinted(tile).view(np.uint8), np.ones((7, 7), np.uint8)) > 0
        assert (tile[~near_body] > 60).mean() < 0.001
        assert tinted(tile).any(1).mean() > 0.8
        assert np.median(tile[tinted(tile), 0]) > 80


def test_each_device_shows_the_body_at_its_own_instant(take):
    bodies = {"polar": MESH.vertices, "k0_depth": MESH.vertices + np.array([0.4, 0, 0])}
    sheet = draw_views(take, 0, bodies, MESH.faces)
    uncovered = [(tile[~tinted(tile)] > 60).mean() > 0.02 for tile in tiles(sheet)]
    assert uncovered == [False, True, True]


def test_missing_and_damaged_images_leave_blank_tiles(take):
    assert len(tiles(draw_views(take, 1, MESH.vertices, MESH.faces))) == 1
    (take.path / "k0_depth/000001.png").write_bytes(b"")
    fixed = tiles(draw_views(take, 1, MESH.vertices, MESH.faces, cameras=take.rig.cameras))
    assert [tile.any() for tile in fixed] == [False] * 3


@pytest.mark.parametrize("shift", [np.nan, 50.0])
def test_a_body_out_of_view_shows_the_whole_image(take, shift):
    sheet = draw_views(take, 0, MESH.vertices + shift, MESH.faces)
    assert not tinted(sheet).any()
    assert all(tile.any() for tile in tiles(sheet))
