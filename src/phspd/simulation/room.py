"""The room around a rig and its subject. y is up and the floor is y = 0."""

import numpy as np
from scipy.spatial import KDTree

from phspd.simulation.props import Prop, box, join, random_furniture

FURNITURE_PIECES = 7
FURNITURE_GAP_M = (0.15, 0.9)
"""How near a piece stands to the ground that people cover."""
_ATTEMPTS = 150
_HEADROOM_M = 0.3


def build_room(
    rng: np.random.Generator,
    camera_positions: np.ndarray,
    subject: np.ndarray,
    also_clear: np.ndarray | None = None,
) -> Prop:
    """Floor, walls, ceiling and furniture around (N, 3) points that the subject's body passes.

    Furniture stands near those points, but as in a real lab not between them and a camera, nor on
    the points in `also_clear`.
    """
    people = subject if also_clear is None else np.concatenate([subject, also_clear])
    low = np.minimum(camera_positions.min(axis=0) - 0.5, people.min(axis=0) - 1.6)
    high = np.maximum(camera_positions.max(axis=0) + 0.5, people.max(axis=0) + 1.6)
    low[[0, 2]] -= rng.uniform(0, 0.8, 2)
    high[[0, 2]] += rng.uniform(0, 0.8, 2)
    ceiling = max(2.7, camera_positions[:, 1].max() + 0.3, people[:, 1].max() + _HEADROOM_M)
    furniture = _furnish(rng, camera_positions, subject, people)
    return join([empty_room(rng, low[[0, 2]], high[[0, 2]], ceiling), *furniture])


def empty_room(
    rng: np.random.Generator, low_xz: np.ndarray, high_xz: np.ndarray, ceiling: float = 2.8
) -> Prop:
    (width, depth), (x, z) = high_xz - low_xz, (low_xz + high_xz) / 2
    wall = rng.uniform(0.45, 0.75) * rng.uniform(0.92, 1.05, 3)
    shell = box((width, ceiling, depth), (x, 0, z), wall)
    albedo = shell.albedo.copy()
    floor = (shell.vertices[:, 1].reshape(-1, 4) == 0).all(axis=1).repeat(4)
    albedo[floor] = rng.uniform(0.15, 0.45) * rng.uniform(0.8, 1.1, 3)
    return Prop(shell.vertices, np.ascontiguousarray(shell.faces[:, ::-1]), albedo)


def spot_beside(
    rng: np.random.Generator,
    camera_positions: np.ndarray,
    subject: np.ndarray,
    radius: float,
    gap_m: tuple[float, float],
) -> np.ndarray:
    """A place on the floor for a bystander: behind the subject in one view, blocking the fewest."""
    ground = _footprint(subject)
    behind = ground.mean(axis=0) - rng.choice(camera_positions, _ATTEMPTS)[:, [0, 2]]
    bearings = np.arctan2(*behind.T) + rng.uniform(-0.7, 0.7, _ATTEMPTS)
    spots = np.array([_beyond(ground, b, radius + rng.uniform(*gap_m)) for b in bearings])
    clearance = KDTree(_sight_lines(rng, camera_positions, ground)).query(spots)[0]
    x, z = spots[clearance.clip(max=radius).argmax()]
    return np.array([x, 0, z])


def _furnish(
    rng: np.random.Generator, camera_positions: np.ndarray, subject: np.ndarray, people: np.ndarray
) -> list[Prop]:
    ground = _footprint(subject)
    sight_lines = _sight_lines(rng, camera_positions, ground)
    keep_clear = KDTree(np.concatenate([_footprint(people), sight_lines]))
    pieces: list[Prop] = []
    discs: list[tuple[np.ndarray, float]] = []
    for _ in range(_ATTEMPTS):
        piece = random_furniture(rng)
        radius = float(np.linalg.norm(piece.vertices[:, [0, 2]], axis=1).max())
        bearing, gap = rng.uniform(0, 2 * np.pi), rng.uniform(*FURNITURE_GAP_M)
        centre = _beyond(ground, bearing, radius + gap)
        crowded = any(np.linalg.norm(centre - other) < radius + size for other, size in discs)
        if not crowded and keep_clear.query(centre)[0] > radius + FURNITURE_GAP_M[0]:
            pieces.append(piece.placed((centre[0], 0, centre[1]), rng.uniform(0, 2 * np.pi)))
            discs.append((centre, radius))
        if len(pieces) == FURNITURE_PIECES:
            break
    return pieces


def _beyond(ground: np.ndarray, bearing: float, distance: float) -> np.ndarray:
    outward = np.array([np.sin(bearing), np.cos(bearing)])
    return ground[np.argmax(ground @ outward)] + outward * distance


def _sight_lines(
    rng: np.random.Generator, camera_positions: np.ndarray, ground: np.ndarray
) -> np.ndarray:
    targets = ground[rng.integers(len(ground), size=60)]
    along = np.linspace(0, 1, 30)[:, None, None, None]
    return (along * camera_positions[:, None, [0, 2]] + (1 - along) * targets).reshape(-1, 2)


def _footprint(points: np.ndarray) -> np.ndarray:
    """The 4 cm squares of floor that lie under some point."""
    return np.unique(np.round(points[:, [0, 2]] / 0.04), axis=0) * 0.04
