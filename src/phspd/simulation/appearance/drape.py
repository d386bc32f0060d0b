"""Dress a figure at rest. Cloth spans the body's hollows, as a hull or a membrane does."""

import numpy as np
from scipy.spatial import ConvexHull

from phspd.geometry.mesh import unit, vertex_areas, vertex_normals
from phspd.simulation.appearance.fields import ramp, random_waves
from phspd.simulation.appearance.figure import Figure
from phspd.simulation.appearance.outfit import ANKLE_Y, SHOULDER_X, WRIST_X, Cover, Outfit

_SIDES = (("left", 1), ("right", -1))


def reach(solid: np.ndarray, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """How far rays from inside the convex hull of the points `solid` go before they leave it."""
    planes = ConvexHull(solid).equations.astype(np.float32)
    clearance = -(origins.astype(np.float32) @ planes[:, :3].T + planes[:, 3])
    closing = directions.astype(np.float32) @ planes[:, :3].T
    return 1 / (closing / clearance.clip(1e-4)).max(1)


def drape(
    figure: Figure, outfit: Outfit, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The (V, 3) dressed vertices, and the (V,) slack: how far the cloth could move inward."""
    cover = Cover(*(ramp(inside, -0.012, 0.008) for inside in outfit.cover(figure.template)))
    clothes = _clothes(figure, outfit, cover, rng)
    gap = (clothes * figure.smoothed(figure.normals, 4)).sum(1).clip(0)
    slack = np.minimum(figure.smoothed(gap, 5), 1.5 * figure.smoothed(gap, 1)) * (gap > 0)
    extras = _shoes(figure, outfit, cover.shoes) + _hair(figure, outfit, cover.hair, rng)
    return (figure.vertices + clothes + extras).astype(np.float32), slack.astype(np.float32)


def _clothes(figure: Figure, outfit: Outfit, cover: Cover, rng: np.random.Generator) -> np.ndarray:
    x, y, _ = figure.template.T
    worn = np.maximum(cover.top, cover.trousers)
    looseness = outfit.trouser_looseness + cover.top * (
        outfit.top_looseness - outfit.trouser_looseness
    )
    # A garment rests on the shoulders, and a straight cut stands off more as the limb narrows.
    along_limb = ramp(np.abs(x), SHOULDER_X, WRIST_X) + ramp(y, -0.4, ANKLE_Y)
    resting = ramp(figure.normals[:, 1], 0.2, 0.8) * ramp(np.abs(x), 0.28, 0.2) * (y > 0.1)
    ease = looseness * (1 + rng.uniform(-0.3, 1.3) * along_limb) * (1 - 0.7 * resting)
    ease *= np.exp(0.3 * random_waves(rng, figure.template, (0.2, 0.6))[0])
    ease += 0.15 + 0.25 * cover.top * cover.trousers

    areas = vertex_areas(figure.vertices, figure.faces) * (worn > 0.5)

    def mean_m(offsets: np.ndarray) -> float:
        return np.average((offsets * figure.normals).sum(1), weights=areas)

    def at_most(share: float, offsets: np.ndarray) -> np.ndarray:
        return offsets * min(1, share * outfit.thickness_m / max(mean_m(offsets), 1e-9))

    # Spanning the hollows comes first, and what is left of the mean thickness goes to ease.
    hanging = at_most(0.7, _gap_to_hulls(figure) * ramp(looseness, 0, 0.6)[:, None])
    taut = _stretched(figure, (figure.vertices + hanging).astype(np.float32))
    spans = at_most(0.8, worn[:, None] * (taut - figure.vertices))
    eased = (worn * ease)[:, None] * unit(figure.smoothed(vertex_normals(taut, figure.faces), 3))
    return spans + eased * (outfit.thickness_m - mean_m(spans)) / mean_m(eased)


def _stretched(figure: Figure, surface: np.ndarray) -> np.ndarray:
    """Tension lifts cloth out of hollows, while the body holds it up everywhere else."""
    normals = unit(figure.smoothed(vertex_normals(surface, figure.faces), 12))
    cloth = surface
    for _ in range(24):
        cloth = figure.smoothed(cloth, 1)
        lift = np.einsum("vc,vc->v", cloth - surface, normals)[:, None]
        # Sliding a little along the body unfolds the skin's creases.
        cloth = surface + lift.clip(0) * normals + 0.6 * (cloth - surface - lift * normals)
    return cloth


def _gap_to_hulls(figure: Figure) -> np.ndarray:
    """(V, 3) from the skin straight out to the convex hull of its trunk, sleeve or trouser leg."""
    x, y, _ = figure.template.T
    joints, gaps = figure.joints, np.zeros_like(figure.vertices)
    trunk = (np.abs(x) < 0.21 - 0.05 * ramp(y, 0, 0.1)) & (y > -0.34) & (y < 0.28)
    tubes = [(trunk, ramp(y, -0.33, -0.26) * ramp(y, 0.26, 0.15), joints[0], joints[9])]
    for right, (_, side) in enumerate(_SIDES):
        arm = (side * x > 0.24) & (side * x < WRIST_X + 0.01) & (y > 0)
        leg = (side * x > 0) & (y < -0.34) & (y > ANKLE_Y + 0.02)
        tubes.append((arm, ramp(side * x, 0.24, 0.3), joints[16 + right], joints[20 + right]))
        tubes.append((leg, ramp(y, -0.34, -0.42), joints[1 + right], joints[7 + right]))
    for inside, fade, start, end in tubes:
        points, axis = figure.vertices[inside], unit(end - start)
        origins = start + ((points - start) @ axis)[:, None] * axis
        outward = unit(points - origins)
        # Copies beyond each end keep the hull's caps from cutting the last rays short.
        overhang = 0.03 * np.sign((points - points.mean(0)) @ axis)[:, None] * axis
        hull = origins + reach(points + overhang, origins, outward)[:, None] * outward
        gaps[inside] += fade[inside, None] * (hull - points)
    return gaps


def _shoes(figure: Figure, outfit: Outfit, worn: np.ndarray) -> np.ndarray:
    x, y, _ = figure.template.T
    offsets = 0.005 * figure.normals
    # Melting the toes together first lets them spread over the shoe without folds.
    melted = figure.smoothed(figure.vertices, 30)
    for _, side in _SIDES:
        foot = (side * x > 0) & (y < ANKLE_Y + 0.015)
        last = figure.vertices[foot] + 0.005 * figure.normals[foot]
        sole = last[last[:, 1] < last[:, 1].min() + 0.03]
        sole[:, 1] = figure.vertices[foot, 1].min() - outfit.sole_m
        centre = (last.min(0) + last.max(0)) / 2 - [0, 0.015, 0]
        outward = unit(melted[foot] - centre)
        shoe = centre + reach(np.r_[last, sole], centre[None], outward)[:, None] * outward
        offsets[foot] += ramp(y[foot], ANKLE_Y + 0.015, ANKLE_Y - 0.01)[:, None] * (shoe - last)
    return offsets * worn[:, None]


def _hair(figure: Figure, outfit: Outfit, worn: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    x, y, z = figure.template.T
    tufts = np.exp(0.2 * random_waves(rng, figure.template, (0.06, 0.2), (1, 0.3, 1))[0])
    bun = outfit.bun_m * np.exp(-np.square(figure.template - [0, 0.51, -0.02]).sum(1) / 0.045**2)
    thickness = 0.002 + outfit.hair_m * tufts * (0.5 + 0.5 * ramp(y, 0.38, 0.52)) + bun
    offsets = thickness[:, None] * figure.smoothed(figure.normals, 6)
    # Long hair falls from the skull to the back, hiding the neck.
    under = (y > outfit.hair_y - 0.03) & (np.abs(x) < 0.11) & (z < 0.13)
    points = figure.vertices[under]
    origins = np.c_[np.zeros(len(points)), points[:, 1], np.full(len(points), figure.joints[12, 2])]
    outward = unit(points - origins)
    fall = origins + reach(points, origins, outward)[:, None] * outward - points
    offsets[under] += fall * ramp(y[under], 0.5, 0.46)[:, None]
    return worn[:, None] * (figure.smoothed(figure.vertices + offsets, 2) - figure.vertices)
