"""Moving a mesh to match a depth map, with no seam where the map ends."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from phspd.benchmark.clothed.depth import neighbour_pairs
from phspd.benchmark.clothed.laplacian import Subdivision, laplacian_edit
from phspd.benchmark.submission import Mesh
from phspd.geometry.camera import Camera
from phspd.geometry.mesh import unit
from phspd.geometry.raster import Window, render_depth

EDGE_PIXELS, EDGE_RANGE_M = 2.0, (0.007, 0.03)
"""Edges are halved until they are this short."""
FADE_M = 0.008
"""Detail fades over this distance from an outline, where the body and the image disagree."""
_GRAZING_COSINE = 0.25
_HIDDEN_M = 0.01
_REST_WEIGHT = 0.03
"""Beside 1 for a visible vertex. It keeps far, hidden parts from swinging."""


@dataclass(frozen=True, eq=False)
class ShownMesh:
    """A subdivided mesh, and its depth map in a camera at the origin."""

    camera: Camera
    subdivision: Subdivision
    window: Window
    depth: np.ndarray
    pixel_m: float
    """A pixel's width at the surface."""

    def deformed(self, new_depth: np.ndarray) -> Mesh:
        """The fine mesh, moved along the rays.

        A Laplacian edit of the coarse mesh carries the change round the outline to the hidden
        side. Visible vertices then go the rest of the way, the more the farther from an outline.
        """
        parts = self.subdivision
        vertices, faces = parts.fine
        pixels, z = self.camera.project(vertices)
        places = (pixels - self.window[:2]).T[::-1]
        seen, wanted, trust = (
            ndimage.map_coordinates(image, places, float, order=1)
            for image in (self.depth, new_depth - self.depth, self._away_from_outlines())
        )
        trust *= _ramp(-(parts.normals * unit(vertices)).sum(axis=1) / _GRAZING_COSINE)
        trust *= _ramp(2 - (z - seen) / (_HIDDEN_M + self.pixel_m))

        coarse = slice(len(parts.coarse.vertices))
        weights = np.hypot(trust[coarse], _REST_WEIGHT)
        handles = wanted[coarse] * (trust[coarse] / weights) ** 2
        edit = laplacian_edit(parts.coarse.faces, handles[:, None], weights)
        carried = parts.from_coarse @ edit[:, 0]
        offsets = carried + trust * (wanted - carried)
        return Mesh((vertices * (1 + offsets / z.clip(0.1))[:, None]).astype(np.float32), faces)

    def _away_from_outlines(self) -> np.ndarray:
        """0 at the silhouette and where one part hides another, rising to 1."""
        pairs = neighbour_pairs(self.depth, self.pixel_m)
        links = np.bincount(pairs.ravel(), minlength=self.depth.size).reshape(self.depth.shape)
        return _ramp(ndimage.distance_transform_edt(links == 4) * self.pixel_m / FADE_M)


def show_finely(camera: Camera, mesh: Mesh) -> ShownMesh | None:
    """None for a mesh that the camera does not see."""
    if not np.isfinite(mesh.vertices).all():
        return None
    pixel_m = float(np.median(mesh.vertices[:, 2]) / camera.K[0, 0])
    subdivision = Subdivision(mesh, float(np.clip(EDGE_PIXELS * pixel_m, *EDGE_RANGE_M)))
    window = Window.around(camera, mesh.vertices)
    depth = render_depth(camera, *subdivision.fine, window).astype(float)
    in_view = pixel_m > 0 and depth.any()
    return ShownMesh(camera, subdivision, window, depth, pixel_m) if in_view else None


def _ramp(values: np.ndarray) -> np.ndarray:
    """From 0 to 1, with no kink at either end."""
    values = values.clip(0, 1)
    return values * values * (3 - 2 * values)
