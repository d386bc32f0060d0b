from dataclasses import replace

import cv2
import numpy as np
import pytest

from phspd.calibration.detection import BoardFinder
from phspd.geometry.board import parse_board
from phspd.geometry.camera import transform_points
from tests.calibration.board_scene import CHARUCO, camera_at, photograph, printed, waving

CAMERA = camera_at("a", 10)


def true_corners(board, T_world_board):
    return CAMERA.project(transform_points(T_world_board, board.corners))[0]


def motion_blur(image):
    return cv2.filter2D(image, -1, np.eye(3) / 3)


def uneven_light(image):
    return (image * np.linspace(0.2, 1.1, image.shape[1]) ** 1.5).astype(np.uint8)


def spreading_ink(image):
    return (255 * (image / 255) ** 2.2).astype(np.uint8)


@pytest.mark.parametrize("spoil", [np.copy, np.invert, motion_blur, uneven_light, spreading_ink])
def test_corners_are_found_to_a_small_part_of_a_pixel(spoil):
    finder = BoardFinder(CHARUCO)
    for time in (0.0, 0.3, 0.6, 2.0):
        found = finder.find(spoil(photograph(CAMERA, CHARUCO, waving(time))))
        assert np.abs(found - true_corners(CHARUCO, waving(time))).max() < 0.1


def test_a_board_printed_by_old_opencv_gives_the_same_corners():
    image = photograph(CAMERA, CHARUCO, waving(0), printed(CHARUCO, legacy=True))
    assert np.abs(BoardFinder(CHARUCO).find(image) - true_corners(CHARUCO, waving(0))).max() < 0.1


def test_a_corner_under_a_thumb_is_left_out():
    image, corners = photograph(CAMERA, CHARUCO, waving(0)), true_corners(CHARUCO, waving(0))
    cv2.circle(image, (corners[0] + 4).astype(int).tolist(), 9, 150, -1)
    found = BoardFinder(CHARUCO).find(image)
    assert np.isnan(found[0]).all()
    assert np.abs(found[1:] - corners[1:]).max() < 0.1


@pytest.mark.parametrize("invert", [np.copy, np.invert])
@pytest.mark.parametrize("grid", ["6x5", "7x5", "5x5"])
def test_a_chessboard_is_numbered_by_one_of_its_symmetries(grid, invert):
    board = parse_board(f"chessboard:{grid}:0.09")
    found = BoardFinder(board).find(invert(photograph(CAMERA, board, waving(0.4))))
    gaps = [np.abs(found - true_corners(board, waving(0.4) @ turn)) for turn, _ in board.symmetries]
    assert min(gap.max() for gap in gaps) < 0.1


def test_part_of_a_larger_chessboard_is_not_taken_for_the_board():
    board = parse_board("chessboard:7x5:0.09")
    finder = BoardFinder(replace(board, columns=6))
    assert all(finder.find(photograph(CAMERA, board, waving(t))) is None for t in (0, 0.5, 1))


@pytest.mark.parametrize("board", [CHARUCO, parse_board("chessboard:6x5:0.09")])
def test_noise_blank_and_tiny_images_hold_no_board(board):
    noise = np.random.default_rng(0).integers(0, 256, (60, 80), np.uint8)
    for image in (noise, np.zeros((60, 80), np.uint8), noise[:3, :3].copy()):
        assert BoardFinder(board).find(image) is None
