"""A first lens for one camera, and the board's pose in each of its views."""

from dataclasses import replace

import cv2
import numpy as np

from phspd.calibration.bundle import Bundle, Priors
from phspd.calibration.model import CAMERA_TERMS, LENS, CornerViews, Estimate
from phspd.geometry.board import Board
from phspd.geometry.camera import Camera
from phspd.geometry.rigid import vector_to_transform

FIRST_LENS_VIEWS = 24


def lens_belief(camera: Camera) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Means of fx, fy, cx, cy, k1, k2, p1, p2, k3 among ordinary lenses, sigmas, and their basis.

    The belief is broad, and matters only where the board never went. It is about the distortion
    and its slope at the image's corner, since radial terms that are each modest can still add up
    to a lens that folds the image there.
    """
    focal, size = camera.K[0, 0], np.array([camera.width, camera.height])
    means = np.array([focal, focal, *(size - 1) / 2, 0, 0, 0, 0, 0])
    sigmas = np.array([focal, 0.002 * focal, *[0.02 * size.max()] * 2, 0.3, 0.08, 1e-3, 1e-3, 0.3])
    basis, radial, powers = np.eye(9), [4, 5, 8], np.array([2, 4, 6])
    basis[1, 0] = -1  # fy - fx: pixels are nearly square, whatever the focal length
    at_corner = (np.linalg.norm(size) / 2 / focal) ** powers
    basis[np.ix_(radial, radial)] = at_corner * [[1, 0, 0], [1, 1, 1], powers]
    return means, sigmas, basis


def first_lens(board: Board, camera: Camera, pixels: np.ndarray) -> Camera:
    """Estimate the lens from this camera's own (V, N, 2) views."""
    pixels = pixels[np.unique(np.linspace(0, len(pixels) - 1, FIRST_LENS_VIEWS).astype(int))]
    places, seen = zip(*(_visible(board, view) for view in pixels), strict=True)
    K = cv2.initCameraMatrix2D(places, seen, (camera.width, camera.height))
    side = max(camera.width, camera.height)
    if not 0.2 * side < K[0, 0] < 20 * side:  # as when the board always faces the camera
        K[0, 0] = K[1, 1] = side
    camera = replace(
        camera, K=K, distortion=np.zeros(5), T_camera_world=np.eye(4), has_intrinsics=True
    )
    means, sigmas = np.zeros((2, 1, CAMERA_TERMS))
    means[0, LENS], sigmas[0, LENS], basis = lens_belief(camera)
    frames = np.arange(len(pixels))
    views = CornerViews(np.zeros_like(frames), frames, np.zeros(len(frames)), pixels)
    estimate = Estimate.at_rest(board, (camera,), frames, board_poses(board, camera, pixels))
    return (
        Bundle(Priors(means, sigmas, {0: basis}), views)
        .adjust(estimate, steps=10, tolerance=0.03)
        .cameras[0]
    )


def board_poses(board: Board, camera: Camera, pixels: np.ndarray) -> np.ndarray:
    """(V, 4, 4) board to camera, from each of (V, N, 2) views alone."""
    vectors = np.zeros((len(pixels), 6))
    for vector, view in zip(vectors, pixels, strict=True):
        places, seen = _visible(board, view)
        rays = np.ascontiguousarray(camera.rays(seen)[:, :2])
        _, turn, shift = cv2.solvePnP(places, rays, np.eye(3), None, flags=cv2.SOLVEPNP_SQPNP)
        vector[:] = *turn.ravel(), *shift.ravel()
    return vector_to_transform(vectors)


def _visible(board: Board, view: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    seen = np.isfinite(view[:, 0])
    return board.corners[seen].astype(np.float32), view[seen].astype(np.float32)
