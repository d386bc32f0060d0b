"""Where one camera sees the person: the window around them, what hides them, and their mask."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from phspd.annotation.normals.splatting import FAR, Discs
from phspd.annotation.normals.surfels import Surfels
from phspd.geometry.camera import Camera
from phspd.geometry.mesh import unit
from phspd.geometry.raster import Window, render_depth

CELL_M = 0.0045
"""Depth pixels are 5 to 7 mm apart on the person, so a finer grid than this would add nothing."""
OBSTACLE_GAP_M = 0.1
"""Only what is this far in front of the person hides them: nearer things may be their own hem."""


@dataclass(frozen=True)
class Grid:
    """A camera's image in cells of `step` pixels each way. Drawing is done on it, then enlarged."""

    camera: Camera
    cells: Camera
    step: int

    @staticmethod
    def of(camera: Camera, distance: float, shift: np.ndarray) -> "Grid":
        """For a person `distance` away, with everything drawn `shift` pixels further on."""
        step = max(round(CELL_M * camera.K[0, 0] / distance), 1)
        width, height = math.ceil(camera.width / step), math.ceil(camera.height / step)
        cells = camera.scaled(1 / step, width, height)
        K = cells.K.copy()
        K[:2, 2] += shift / step
        return Grid(camera, replace(cells, K=K), step)


@dataclass(frozen=True)
class Sight:
    grid: Grid
    window: Window
    """In cells."""
    body_depth: np.ndarray
    """Of the fitted body, or `FAR`."""
    point_depth: np.ndarray
    """Of any one measured point in each cell, or `FAR`."""
    unobstructed: np.ndarray

    @staticmethod
    def of(
        grid: Grid, points: np.ndarray, body: tuple[np.ndarray, np.ndarray], obstacles: np.ndarray
    ) -> "Sight | None":
        """None if the person, given as points and as vertices and faces, is out of view."""
        window = Window.around(grid.cells, np.concatenate([body[0][::2], points[::8]]), margin=8)
        if not window.width * window.height:
            return None
        body_depth = render_depth(grid.cells, *body, window)
        body_depth[body_depth == 0] = FAR
        point_depth = _point_depth(grid.cells, window, points)
        person = np.minimum(body_depth, cv2.erode(point_depth, np.ones((7, 7), np.uint8)))
        farthest = float(person.max(initial=0, where=person < FAR))
        in_front = _obstacle_depth(grid.cells, window, obstacles, farthest)
        unobstructed = in_front > np.minimum(person, farthest) - OBSTACLE_GAP_M
        return Sight(grid, window, body_depth, point_depth, unobstructed)

    @property
    def pixels(self) -> Window:
        """The window in the camera's own pixels."""
        left, top, width, height = (side * self.grid.step for side in self.window)
        camera = self.grid.camera
        return Window(left, top, min(width, camera.width - left), min(height, camera.height - top))

    def enlarged(self, cells: np.ndarray) -> np.ndarray:
        _, _, width, height = self.pixels
        return cv2.resize(cells, None, fx=self.grid.step, fy=self.grid.step)[:height, :width]

    def mask(self, spacing: float) -> np.ndarray:
        """Over `pixels`, the outline of measured points that are about `spacing` metres apart.

        The body fills what no depth camera saw, but only its core: its outline is a guess.
        """
        hit = (self.point_depth < FAR).view(np.uint8)
        gap = spacing * self.grid.cells.K[0, 0] / max(float(self.point_depth.min()), 0.5)
        core = cv2.erode((self.body_depth < FAR).view(np.uint8), _disc(1.5 * gap))
        closed = cv2.morphologyEx(np.maximum(hit, core), cv2.MORPH_CLOSE, _disc(1.3 * gap))
        visible = self.attached(closed.view(bool) & self.unobstructed)
        # Rounding points to cells has grown the outline a little, which the high level takes back.
        return self.enlarged(cv2.blur(visible * np.uint8(255), (3, 3))) > 160

    def attached(self, cells: np.ndarray) -> np.ndarray:
        """Without the pieces that lie wholly off the body: bits of furniture or floor."""
        count, pieces = cv2.connectedComponents(cells.view(np.uint8))
        on_body = np.bincount(pieces[self.body_depth < FAR], minlength=count) > 0
        return cells & on_body.take(np.asarray(pieces, np.int32))


def _disc(radius: float) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * max(round(radius), 1) + 1,) * 2)


def _point_depth(camera: Camera, window: Window, points: np.ndarray) -> np.ndarray:
    pixels, depth = camera.project(points)
    column, row = np.rint(pixels[:, 0]) - window.left, np.rint(pixels[:, 1]) - window.top
    inside = (column >= 0) & (column < window.width) & (row >= 0) & (row < window.height)
    inside &= depth > 0.05
    image = np.full(window.height * window.width, FAR)
    cells = row[inside].astype(np.intp) * window.width + column[inside].astype(np.intp)
    image[cells] = depth[inside]
    return image.reshape(window.height, window.width)


def _obstacle_depth(
    camera: Camera, window: Window, obstacles: np.ndarray, farthest: float
) -> np.ndarray:
    pixels, depth = camera.project(obstacles[:, :3])
    x, y = pixels[:, 0] - window.left, pixels[:, 1] - window.top
    near = (depth > 0.3) & (depth < farthest) & (x > -10) & (y > -10)
    near &= (x < window.width + 10) & (y < window.height + 10)
    points, spacing = obstacles[near, :3], obstacles[near, 3]
    facing = unit(camera.position.astype(np.float32) - points)
    squarely = Surfels(points, facing, facing, spacing, spacing, np.zeros(len(points), np.int64))
    return Discs.of(squarely, camera, window).nearest_depth(0.75)
