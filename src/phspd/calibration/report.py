"""How well each camera is calibrated."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import cv2
import numpy as np

from phspd.calibration.model import BIAS, FOCAL, POSE, corner_errors, depth_errors
from phspd.calibration.optics import Optic
from phspd.calibration.solving import Solution
from phspd.geometry.camera import Camera
from phspd.geometry.rigid import adjoint
from phspd.text import align_columns, printable

REPORT_VERSION = 1


@dataclass(frozen=True)
class CameraReport:
    """Uncertainties are one standard deviation. None stands where a figure does not apply."""

    name: str
    also: tuple[str, ...]
    """Cameras with the same lens and pose."""
    views: int
    shared_views: int
    error_px: float | None
    """The median distance between a corner and its reprojection."""
    rms_error_px: float | None
    coverage: float | None
    """The share of the image within the outline of all the corners seen."""
    distance_m: float
    """To the board, typically."""
    position_sigma_mm: float
    angle_sigma_deg: float
    """Both against the rig as a whole."""
    focal_px: float
    focal_sigma_px: float | None
    """None for a lens that was held as given."""
    lag_ms: float
    """How much later than its timestamps the camera took its images, against the median camera."""
    depth_views: int
    depth_bias_mm: float | None
    depth_bias_sigma_mm: float | None
    depth_error_mm: float | None


@dataclass(frozen=True)
class Report:
    board: str
    frames: int
    floor_found: bool
    world: str
    """Where the world's axes lie, in words."""
    cameras: tuple[CameraReport, ...]
    notes: tuple[str, ...]

    def to_json(self) -> dict[str, Any]:
        return {"version": REPORT_VERSION, **asdict(self)}

    def __str__(self) -> str:
        columns = {
            "camera": "{name}",
            "views": "{views}",
            "shared": "{shared_views}",
            "error px": "{error_px:.2f}",
            "coverage": "{coverage:.0%}",
            "position mm": "±{position_sigma_mm:.1f}",
            "angle deg": "±{angle_sigma_deg:.3f}",
            "focal px": "{focal_px:.1f}",
            "": "±{focal_sigma_px:.1f}",
            "lag ms": "{lag_ms:+.0f}",
            "depth bias mm": "{depth_bias_mm:+.1f} ±{depth_bias_sigma_mm:.1f}",
        }
        rows = [tuple(columns)]
        for camera in self.cameras:
            known = {key: value for key, value in asdict(camera).items() if value is not None}
            rows.append(tuple(_fill(form, known) for form in columns.values()))
        lines = [
            f"{self.board}, searched for in {self.frames} frames",
            "",
            *align_columns(rows),
            "",
        ]
        lines.append(f"World: {self.world}.")
        return "\n".join(map(printable, lines + [f"Note: {note}" for note in self.notes]))


def report_cameras(
    optics: Sequence[Optic], solution: Solution, lags: np.ndarray
) -> tuple[CameraReport, ...]:
    estimate, corners, depth = solution.estimate, solution.corners, solution.depth
    centres = estimate.Ts_world_board[np.unique(corners.frame), :3, 3]
    distances = [np.median(np.linalg.norm(centres - c.position, axis=1)) for c in estimate.cameras]
    angles, positions = _pose_sigmas(solution, float(np.median(distances)))
    depth_gaps = np.abs(depth_errors(estimate, depth))
    misses = np.linalg.norm(corner_errors(estimate, corners), axis=-1)
    reports = []
    for index, (optic, camera) in enumerate(zip(optics, estimate.cameras, strict=True)):
        own, gaps = corners.camera == index, depth_gaps[depth.camera == index]
        sigmas, sighted = solution.sigmas[index], own.any()
        reports.append(
            CameraReport(
                name=camera.name,
                also=tuple(other.name for other in optic.cameras[1:]),
                views=int(own.sum()),
                shared_views=int((own & corners.shared).sum()),
                error_px=float(np.nanmedian(misses[own])) if sighted else None,
                rms_error_px=float(np.sqrt(np.nanmean(misses[own] ** 2))) if sighted else None,
                coverage=_coverage(camera, corners.pixels[own]) if sighted else None,
                distance_m=float(distances[index]),
                position_sigma_mm=1000 * float(positions[index]),
                angle_sigma_deg=float(np.degrees(angles[index])),
                focal_px=float(camera.K[0, 0]),
                focal_sigma_px=float(sigmas[FOCAL]) or None,
                lag_ms=1000 * float(lags[index] - np.median(lags)),
                depth_views=len(gaps),
                depth_bias_mm=1000 * camera.depth_bias if len(gaps) else None,
                depth_bias_sigma_mm=1000 * float(sigmas[BIAS]) if len(gaps) else None,
                depth_error_mm=1000 * float(np.median(gaps)) if len(gaps) else None,
            )
        )
    return tuple(reports)


def _fill(form: str, known: dict[str, Any]) -> str:
    try:
        return form.format_map(known)
    except KeyError:
        return "-"


def _coverage(camera: Camera, pixels: np.ndarray) -> float:
    outline = cv2.convexHull(pixels[np.isfinite(pixels[..., 0])].astype(np.float32))
    return cv2.contourArea(outline) / (camera.width * camera.height)


def _pose_sigmas(solution: Solution, lever_m: float) -> np.ndarray:
    """(2, C) radians and metres, free of the arbitrary choice of which camera was held still."""
    cameras = solution.estimate.cameras
    covariance = solution.covariance[:, POSE, :, POSE].reshape(6 * len(cameras), -1)
    together = np.concatenate([adjoint(camera.T_camera_world) for camera in cameras])
    weights = np.tile(np.repeat([lever_m**2, 1], 3), len(cameras))
    # A vague camera must not drag the reference with it, and make the others seem vague too.
    vagueness = (weights * covariance.diagonal()).reshape(-1, 6).sum(axis=1)
    weights /= np.repeat(vagueness + np.median(vagueness) + 1e-12, 6)
    weighted = together.T * weights
    apart = np.eye(len(weights)) - together @ np.linalg.solve(weighted @ together, weighted)
    variances = np.einsum("ij,jk,ik->i", apart, covariance, apart)
    return np.sqrt(variances.reshape(-1, 2, 3).sum(axis=-1).clip(0)).T
