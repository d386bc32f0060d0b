"""Rigid transforms as 4x4 matrices, and as six numbers: a rotation vector, then a translation."""

import numpy as np
from scipy.spatial.transform import Rotation


def vector_to_transform(vectors: np.ndarray) -> np.ndarray:
    """(..., 6) to (..., 4, 4)."""
    flat = np.array(vectors, dtype=float).reshape(-1, 6)
    T = np.tile(np.eye(4), (len(flat), 1, 1))
    if len(flat):
        T[:, :3, :3] = Rotation.from_rotvec(flat[:, :3]).as_matrix()
    T[:, :3, 3] = flat[:, 3:]
    return T.reshape(*np.shape(vectors)[:-1], 4, 4)


def transform_to_vector(T: np.ndarray) -> np.ndarray:
    """(..., 4, 4) to (..., 6)."""
    flat = np.array(T, dtype=float).reshape(-1, 4, 4)
    turns = Rotation.from_matrix(flat[:, :3, :3]).as_rotvec() if len(flat) else np.zeros((0, 3))
    return np.concatenate([turns, flat[:, :3, 3]], axis=1).reshape(*T.shape[:-2], 6)


def point_jacobian(points: np.ndarray) -> np.ndarray:
    """(..., 3, 6): how (..., 3) points move under a small transform given as six numbers."""
    x, y, z = np.moveaxis(points, -1, 0)
    jacobian = np.zeros((*points.shape, 6))
    jacobian[..., 0, 1], jacobian[..., 0, 2] = z, -y
    jacobian[..., 1, 0], jacobian[..., 1, 2] = -z, x
    jacobian[..., 2, 0], jacobian[..., 2, 1] = y, -x
    jacobian[..., 3:] = np.eye(3)
    return jacobian


def adjoint(T_a_b: np.ndarray) -> np.ndarray:
    """(6, 6): a small transform in frame b, as six numbers in frame a."""
    R = T_a_b[:3, :3]
    return np.block([[R, np.zeros((3, 3))], [-point_jacobian(T_a_b[:3, 3])[:, :3] @ R, R]])
