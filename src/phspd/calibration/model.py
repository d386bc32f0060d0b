"""What was seen of a board, what is estimated from it, and how far the two are apart."""

from dataclasses import dataclass, fields, replace
from typing import Self

import cv2
import numpy as np

from phspd.geometry.board import Board
from phspd.geometry.camera import Camera
from phspd.geometry.rigid import point_jacobian, transform_to_vector, vector_to_transform

# A view depends on its camera's terms, the board's shape and the board's pose, in that order.
POSE, LENS, LAG, BIAS = slice(0, 6), slice(6, 15), 15, 16
FOCAL = LENS.start
CAMERA_TERMS = 17
SHAPE_TERMS = 4
SHAPE = slice(CAMERA_TERMS, CAMERA_TERMS + SHAPE_TERMS)
BOARD_POSE = slice(SHAPE.stop, SHAPE.stop + 6)
MAX_NEIGHBOUR_GAP_S = 0.4


@dataclass(frozen=True)
class Views:
    """V views of the board, each by one camera in one frame."""

    camera: np.ndarray
    frame: np.ndarray
    """Indices into an estimate's cameras and board poses."""
    delay: np.ndarray
    """Seconds after the frame's own time, by the timestamps."""

    def __len__(self) -> int:
        return len(self.camera)

    def __getitem__(self, keep: np.ndarray) -> Self:
        return replace(self, **{f.name: getattr(self, f.name)[keep] for f in fields(self)})


@dataclass(frozen=True)
class CornerViews(Views):
    pixels: np.ndarray
    """(V, N, 2); NaN where a corner was hidden."""

    @property
    def shared(self) -> np.ndarray:
        """(V,) whether another camera saw the board in the same frame."""
        return np.bincount(self.frame)[self.frame] > 1


@dataclass(frozen=True)
class DepthViews(Views):
    """The plane through each depth image's readings of the board, sampled at four places."""

    rays: np.ndarray
    """(V, 4, 3) with z = 1."""
    depth: np.ndarray
    """(V, 4) metres, bias included."""


@dataclass(frozen=True)
class Estimate:
    board: Board
    cameras: tuple[Camera, ...]
    lags: np.ndarray
    """(C,) seconds by which each camera's images are later than their timestamps say."""
    shape: np.ndarray
    """Metres of sag across and down the board, of twist, and of uneven print scale."""
    times: np.ndarray
    Ts_world_board: np.ndarray
    """(F, 4, 4) at `times`."""
    motion: np.ndarray
    """(F, 2, 6) the board's velocity and half its acceleration, in its own frame."""

    @classmethod
    def at_rest(
        cls, board: Board, cameras: tuple[Camera, ...], times: np.ndarray, poses: np.ndarray
    ) -> Self:
        still = np.zeros((len(times), 2, 6))
        return cls(
            board, cameras, np.zeros(len(cameras)), np.zeros(SHAPE_TERMS), times, poses, still
        )

    @property
    def terms(self) -> np.ndarray:
        """(C, CAMERA_TERMS); the pose terms are increments, and so zero."""
        terms = np.zeros((len(self.cameras), CAMERA_TERMS))
        for row, camera in zip(terms, self.cameras, strict=True):
            row[LENS] = lens_terms(camera)
            row[BIAS] = camera.depth_bias
        terms[:, LAG] = self.lags
        return terms

    def terms_from(self, other: Self) -> np.ndarray:
        """(C, CAMERA_TERMS) steps that lead from the cameras of `other` to these."""
        steps = self.terms - other.terms
        pairs = zip(self.cameras, other.cameras, strict=True)
        steps[:, POSE] = [
            transform_to_vector(a.T_camera_world @ b.T_world_camera) for a, b in pairs
        ]
        return steps

    def stepped(self, camera_steps: np.ndarray, shape: np.ndarray, poses: np.ndarray) -> Self:
        terms = self.terms + camera_steps
        cameras = []
        for camera, row, move in zip(
            self.cameras, terms, vector_to_transform(terms[:, POSE]), strict=True
        ):
            fx, fy, cx, cy, *distortion = row[LENS]
            cameras.append(
                replace(
                    camera,
                    K=np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]),
                    distortion=np.array([*distortion, *camera.distortion[5:]]),
                    T_camera_world=move @ camera.T_camera_world,
                    depth_bias=float(row[BIAS]),
                )
            )
        return replace(
            self,
            cameras=tuple(cameras),
            lags=terms[:, LAG],
            shape=self.shape + shape,
            Ts_world_board=self.Ts_world_board @ vector_to_transform(poses),
        )

    def with_motion(self, posed: np.ndarray) -> Self:
        """Take the board's motion in each frame from its neighbours, among the `posed` frames."""
        motion = np.zeros_like(self.motion)
        frames = np.unique(posed)
        gaps = np.diff(self.times[frames])[:, None]
        near = (gaps > 0) & (gaps <= MAX_NEIGHBOUR_GAP_S)
        gaps = np.where(near, gaps, 1)
        poses = self.Ts_world_board[frames]
        moves = np.linalg.inv(poses[:-1]) @ poses[1:]
        # Mean velocities to the next frame and from the last; the weights make a parabola of both.
        ahead = np.pad(transform_to_vector(moves) * near / gaps, ((0, 1), (0, 0)))
        behind = np.pad(-transform_to_vector(np.linalg.inv(moves)) * near / gaps, ((1, 0), (0, 0)))
        after, before = (np.pad(gaps * near, (ends, (0, 0))) for ends in ((0, 1), (1, 0)))
        both = (after > 0) & (before > 0)
        bend = both * (ahead - behind) / (after + before).clip(1e-9)
        # A frame with one neighbour takes that neighbour's bend.
        bend += ~both * ((after > 0) * np.roll(bend, -1, 0) + (before > 0) * np.roll(bend, 1, 0))
        motion[frames, 0] = np.where(after > 0, ahead - bend * after, behind + bend * before)
        motion[frames, 1] = bend
        return replace(self, motion=motion)

    def Ts_camera_board(self, views: Views) -> np.ndarray:
        """(V, 4, 4) at the instant of each view."""
        delay = (views.delay + self.lags[views.camera])[:, None]
        velocity, bend = self.motion[views.frame].transpose(1, 0, 2)
        Ts_camera_world = np.array([camera.T_camera_world for camera in self.cameras])
        moved = vector_to_transform(velocity * delay + bend * delay**2)
        return Ts_camera_world[views.camera] @ self.Ts_world_board[views.frame] @ moved


def lens_terms(camera: Camera) -> np.ndarray:
    """fx, fy, cx, cy, k1, k2, p1, p2, k3. Rational terms are kept, and never estimated."""
    return np.array([*camera.K[[0, 1, 0, 1], [0, 1, 2, 2]], *_eight(camera.distortion)[:5]])


def corner_errors(estimate: Estimate, views: CornerViews) -> np.ndarray:
    """(V, N, 2) predicted minus seen pixels; NaN where hidden."""
    _, _, points = _corner_points(estimate, views)
    plane = points[..., :2] / points[..., 2:].clip(1e-6)
    for index, camera in enumerate(estimate.cameras):
        own = views.camera == index
        plane[own] = np.stack(camera.image_plane_to_pixels(plane[own, :, 0], plane[own, :, 1]), -1)
    return plane - views.pixels


def corner_flow(estimate: Estimate, views: CornerViews) -> np.ndarray:
    """(V, N, 2) pixels a second at which the corners move; 0 where hidden."""
    later = corner_errors(replace(estimate, lags=estimate.lags + 1e-3), views)
    return np.nan_to_num(later - corner_errors(estimate, views)) / 1e-3


def corner_jacobian(estimate: Estimate, views: CornerViews) -> np.ndarray:
    """(V, N, 2, terms) derivatives of `corner_errors`."""
    Ts, on_board, points = _corner_points(estimate, views)
    by_point, by_lens = np.zeros((*points.shape[:2], 2, 3)), np.zeros((*points.shape[:2], 2, 9))
    for index in np.unique(views.camera):
        own, camera, origin = views.camera == index, estimate.cameras[index], np.zeros(3)
        _, slopes = cv2.projectPoints(
            points[own].reshape(-1, 3), origin, origin, camera.K, _eight(camera.distortion)
        )
        slopes = slopes.reshape(own.sum(), -1, 2, slopes.shape[1])
        by_point[own], by_lens[own] = slopes[..., 3:6], slopes[..., 6:15]
    jacobian = _chain(estimate, views, Ts, on_board, points, by_point)
    jacobian[..., LENS] = by_lens
    jacobian[..., SHAPE] = by_point @ Ts[:, None, :3, :3] @ _shape_basis(estimate.board)
    return jacobian


def depth_errors(estimate: Estimate, views: DepthViews) -> np.ndarray:
    """(V, 4, 1) predicted minus measured metres."""
    bias = estimate.terms[views.camera, BIAS, None]
    return (depth_to_board(estimate.Ts_camera_board(views), views.rays) + bias - views.depth)[
        ..., None
    ]


def depth_jacobian(estimate: Estimate, views: DepthViews) -> np.ndarray:
    """(V, 4, 1, terms) derivatives of `depth_errors`."""
    Ts = estimate.Ts_camera_board(views)
    points = views.rays * depth_to_board(Ts, views.rays)[..., None]
    on_board = (points - Ts[:, None, :3, 3]) @ Ts[:, :3, :3]
    by_point = Ts[:, None, :3, 2] / (views.rays @ Ts[:, :3, 2:3])
    jacobian = _chain(estimate, views, Ts, on_board, points, by_point[:, :, None])
    jacobian[..., BIAS] = 1
    return jacobian


def depth_to_board(Ts_camera_board: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """(..., N) z-depth at which (..., N, 3) rays meet the plane of (..., 4, 4) boards."""
    normals, centres = Ts_camera_board[..., :3, 2:3], Ts_camera_board[..., None, :3, 3]
    return ((centres @ normals) / (rays @ normals))[..., 0]


def _chain(
    estimate: Estimate,
    views: Views,
    Ts: np.ndarray,
    on_board: np.ndarray,
    points: np.ndarray,
    by_point: np.ndarray,
) -> np.ndarray:
    """Carry derivatives by points in the camera's frame on to both poses and the lag."""
    jacobian = np.zeros((*by_point.shape[:3], BOARD_POSE.stop))
    jacobian[..., POSE] = by_point @ point_jacobian(points)
    jacobian[..., BOARD_POSE] = by_point @ Ts[:, None, :3, :3] @ point_jacobian(on_board)
    velocity = estimate.motion[views.frame, 0]
    jacobian[..., LAG] = np.einsum("vnrk,vk->vnr", jacobian[..., BOARD_POSE], velocity)
    return jacobian


def _corner_points(estimate: Estimate, views: Views) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    Ts = estimate.Ts_camera_board(views)
    on_board = estimate.board.corners + _shape_basis(estimate.board) @ estimate.shape
    return Ts, on_board, on_board @ Ts[:, :3, :3].mT + Ts[:, None, :3, 3]


def _shape_basis(board: Board) -> np.ndarray:
    """(N, 3, SHAPE_TERMS). None of them changes the board's mean plane or its area."""
    x, y = (board.corners[:, :2] / board.corners[:, :2].max()).T
    basis = np.zeros((len(x), 3, SHAPE_TERMS))
    basis[:, 2, :3] = np.column_stack([x * x - np.mean(x * x), y * y - np.mean(y * y), x * y])
    basis[:, 0, 3], basis[:, 1, 3] = x, -y
    return basis


def _eight(distortion: np.ndarray) -> np.ndarray:
    return np.concatenate([distortion, np.zeros(8 - len(distortion))])
