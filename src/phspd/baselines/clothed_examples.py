"""What the clothed-shape rivals learn from: maps and occupancies of the true surface."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from scipy.spatial import KDTree

from phspd.benchmark.clothed.truth import clothed_surface, contains
from phspd.benchmark.learned.crops import crop_camera, crop_example
from phspd.benchmark.submission import Mesh
from phspd.benchmark.views import view_of
from phspd.body.model import Body
from phspd.body.skeleton import JOINT_NAMES, mirrored_order
from phspd.geometry.camera import Camera, transform_points
from phspd.geometry.mesh import unit, vertex_areas, vertex_normals
from phspd.geometry.raster import rasterise
from phspd.learning.augmentation import augment
from phspd.learning.body_heads import BodyLayer
from phspd.learning.network import Batch
from phspd.storage.dataset.reader import Dataset
from phspd.storage.dataset.sample import Sample

_PARTS_BY_JOINT = (1, 2, 3, 1, 4, 5, 1, 6, 7, 1, 6, 7, 8, 1, 1, 8, 9, 10, 11, 12, 13, 14, 13, 14)
PART_COUNT = 15
"""With the background, which is 0."""
_TWINS = {
    _PARTS_BY_JOINT[joint]: _PARTS_BY_JOINT[twin]
    for joint, twin in enumerate(mirrored_order(JOINT_NAMES))
}
_MIRRORED_PARTS = [_TWINS.get(part, 0) for part in range(PART_COUNT)]
_MAPS = ("mask", "covered", "depth", "detail", "parts", "back_normals")
_NEAR_SURFACE_PER_UNIFORM = 16
_WIDE_SHARE, _WIDE_SPREAD_M = 0.2, 0.4
"""Few uniform points fall beside the person, where a network with no mask sees false surface."""
_SMOOTHING_M, _SMOOTHING_OF_CROP = 0.05, 1 / 48


@dataclass(frozen=True, eq=False)
class ClothedExample:
    """Adds to a colour crop and its label, which alone make an example if nothing is asked for.

    `maps` may name `normals` and `back_normals` (3, S, S), and these of (1, S, S): `covered`,
    where the surface is; `depth` about its median; the `detail` that smoothing takes from it; and
    `parts`. A count of `points` gives those and whether each is `occupied`.
    """

    frames: Dataset
    body: Body
    size: int
    maps: tuple[str, ...] = ()
    points: int = 0
    spread_m: float = 0.05

    def __call__(self, sample: Sample) -> Batch:
        example = crop_example(sample, "color", self.size, ("pose",), self.body.num_betas)
        if not self.maps and not self.points:
            return example
        stored = view_of(sample, "color")
        crop = crop_camera(stored.camera, stored.box, self.size)
        vertices, faces = clothed_surface(self.frames, sample, self.body)
        surface = Mesh(transform_points(stored.camera.T_camera_world, vertices), faces)
        arrays = self._maps(crop, surface, example, lacks_mask=stored.mask is None)
        if self.points:
            rng = np.random.default_rng([sample.frame, *sample.take.name.encode()])
            arrays |= self._occupancies(crop, surface, rng)
        return example | {k: torch.tensor(v, dtype=torch.float32) for k, v in arrays.items()}

    def _maps(
        self, crop: Camera, surface: Mesh, label: Batch, lacks_mask: bool
    ) -> dict[str, np.ndarray]:
        front, normals = rasterise(crop, *surface), vertex_normals(*surface)
        covered, depth = front.mask, front.depth
        maps = {"covered": covered, "mask": covered, "normals": unit(front.interpolate(normals))}
        maps["depth"] = (depth - np.median(depth[covered] if covered.any() else 0)) * covered
        if "detail" in self.maps:
            smooth = cv2.bilateralFilter(depth, 0, _SMOOTHING_M, self.size * _SMOOTHING_OF_CROP)
            maps["detail"] = (depth - smooth) * covered
        if "back_normals" in self.maps:
            # Inverting depth along each ray puts the farthest layer in front.
            inverted = surface.vertices / surface.vertices[:, 2:].clip(0.1) ** 2
            back = rasterise(crop, inverted, surface.faces)
            maps["back_normals"] = unit(back.interpolate(normals))
        if "parts" in self.maps:
            naked = BodyLayer(self.body).vertices({k: v[None] for k, v in label.items()})[0]
            _, nearest = KDTree(naked).query((crop.pixel_rays * depth[..., None])[covered])
            maps["parts"] = np.zeros(depth.shape)
            joints = self.body.mesh.weights[nearest].argmax(1).numpy()
            maps["parts"][covered] = np.take(_PARTS_BY_JOINT, joints)
        names = (*self.maps, "mask") if lacks_mask else self.maps
        return {name: np.atleast_3d(maps[name]).transpose(2, 0, 1) for name in names}

    def _occupancies(
        self, crop: Camera, surface: Mesh, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        """Mostly near the surface and some anywhere in the crop's cube; half are inside."""
        count, areas = 4 * self.points, vertex_areas(*surface)
        near = surface.vertices[rng.choice(len(areas), count, p=areas / areas.sum())]
        pixels = rng.uniform(-0.5, self.size - 0.5, (count // _NEAR_SURFACE_PER_UNIFORM, 2))
        reach = rng.uniform(-0.5, 0.5, len(pixels)) * self.size / crop.K[0, 0]
        anywhere = crop.unproject(pixels, near[:, 2].mean() * (1 + reach))
        spreads = np.where(rng.random((count, 1)) < _WIDE_SHARE, _WIDE_SPREAD_M, self.spread_m)
        points = rng.permutation(np.vstack([rng.normal(near, spreads), anywhere]))
        inside = contains(surface, points)
        rank = np.where(inside, inside.cumsum(), (~inside).cumsum())
        chosen = rank.argsort()[: self.points]
        return {"points": points[chosen], "occupied": inside[chosen]}


def augment_clothed(batch: Batch) -> Batch:
    """`augment`, for the maps of a `ClothedExample` too."""
    maps = {name: batch[name] for name in _MAPS if name in batch}
    moved = augment(batch | {"mask": torch.cat(list(maps.values()), dim=1)})
    moved |= zip(maps, moved["mask"].split([m.shape[1] for m in maps.values()], 1), strict=True)
    if "back_normals" in maps:
        moved["back_normals"] = torch.einsum("nij,njhw->nihw", moved["turn"], moved["back_normals"])
    if "parts" in maps:
        parts, is_mirrored = moved["parts"], moved["turn"].det().view(-1, 1, 1, 1) < 0
        moved["parts"] = parts.new_tensor(_MIRRORED_PARTS)[parts.long()].where(is_mirrored, parts)
    return moved
