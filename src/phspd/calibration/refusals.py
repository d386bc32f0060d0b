"""Reasons to refuse a calibration. Each names the camera and says what to record next."""

from collections.abc import Iterator, Sequence

import numpy as np

from phspd.calibration.model import depth_errors
from phspd.calibration.optics import Optic
from phspd.calibration.report import CameraReport
from phspd.calibration.solving import Solution
from phspd.errors import PhspdError

MAX_ERROR_RAD = 0.0015
"""Of the median reprojection error: 4 mm at a distance of 2.5 m."""
MAX_LAG_MS = 250
MIN_TILT_RANGE_DEG = 10
MAX_FOCAL_SIGMA = 0.03
MAX_ANGLE_SIGMA_DEG = 2.0
MAX_POSITION_SIGMA = 0.04
"""As a share of the distance to the board."""
MIN_DEPTH_VIEWS = 3
MAX_BIAS_MM = 60
MAX_SCALE_ERROR = 0.015
MIN_STEP_VIEWS = 5


def require_support(
    optics: Sequence[Optic], solution: Solution, reports: Sequence[CameraReport], frames: np.ndarray
) -> None:
    """Raise for the first kind of fault found, since later kinds often follow from it."""
    for faults in (
        _flat_views(solution),
        _knocks(solution, frames),
        _misfits(solution, reports),
        _wrong_scale(optics, solution),
        _depth_faults(optics, reports),
    ):
        _refuse(faults)


def require_certainty(reports: Sequence[CameraReport]) -> None:
    _refuse(_vague_cameras(reports))


def _refuse(faults: Iterator[str]) -> None:
    if messages := list(faults):
        raise PhspdError("\n".join(messages))


def _flat_views(solution: Solution) -> Iterator[str]:
    normals = solution.estimate.Ts_camera_board(solution.corners)[:, :3, 2]
    for index in sorted(solution.free_lenses):
        own = normals[solution.corners.camera == index]
        tilt = np.degrees(np.arccos((own @ own.T).min().clip(-1, 1)))
        if tilt < MIN_TILT_RANGE_DEG:
            yield (
                f"The lens of {solution.estimate.cameras[index].name} cannot be found: the board's "
                f"tilt varied by only {tilt:.0f}°. Record it tilted 30° left, right, up and down "
                "in front of this camera, or give the lens with --intrinsics."
            )


def _knocks(solution: Solution, frames: np.ndarray) -> Iterator[str]:
    """A camera that moved has errors that step from one steady value to another."""
    steps = []
    for index, camera in enumerate(solution.estimate.cameras):
        own = (solution.corners.camera == index) & solution.corners.shared
        shifts = np.nanmean(solution.errors[own], axis=1) / camera.K[0, 0]
        cuts = np.arange(MIN_STEP_VIEWS, len(shifts) - MIN_STEP_VIEWS + 1)
        if not len(cuts):
            continue
        running = np.cumsum(shifts - shifts.mean(axis=0), axis=0)[cuts - 1]
        cut = cuts[((running**2).sum(axis=1) / (cuts * (len(shifts) - cuts))).argmax()]
        before, after = np.median(shifts[:cut], axis=0), np.median(shifts[cut:], axis=0)
        scatter = np.median(np.linalg.norm(np.diff(shifts, axis=0), axis=1))
        if (step := np.linalg.norm(after - before)) > max(MAX_ERROR_RAD, 10 * scatter):
            steps.append((step, camera.name, frames[solution.corners.frame[own][cut]]))
    if steps:
        _, name, frame = max(steps)
        yield (
            f"{name} disagrees with the other cameras on one side of frame {frame}: it moved "
            f"there, or fell out of step. Use --frames {frame}: for the rig as it stood later, "
            "or fix the camera firmly and record again."
        )


def _misfits(solution: Solution, reports: Sequence[CameraReport]) -> Iterator[str]:
    late = max(reports, key=lambda report: abs(report.lag_ms))
    index = max(np.unique(solution.corners.camera), key=solution.misfit_of)
    worst = reports[index]
    if abs(late.lag_ms) > MAX_LAG_MS:
        yield (
            f"{late.name} is out of step with the other cameras, by {abs(late.lag_ms):.0f} ms or "
            "more. Trim the videos to start at one instant, or record the cameras in sync."
        )
    elif solution.misfit_of(index) > MAX_ERROR_RAD:
        yield (
            f"No calibration fits {worst.name}: its corners miss by {worst.error_px:.1f} px. Check "
            "that the cameras are in step and did not move or zoom, and that the board is stiff, "
            "then record again, moving the board slowly."
        )


def _wrong_scale(optics: Sequence[Optic], solution: Solution) -> Iterator[str]:
    """Depth knows the true scale: a misprinted board gives errors that grow with range."""
    views, estimate = solution.depth, solution.estimate
    ranges, gaps = views.depth.mean(axis=1), depth_errors(estimate, views).mean(axis=(1, 2))
    for index in np.unique(views.camera):
        ranges[views.camera == index] -= ranges[views.camera == index].mean()
    spread = ranges @ ranges
    # Over a short span of ranges, the sensor's own swing with range would pass for a slope.
    if len(views) and spread > len(views) * 0.1**2:
        slope = ranges @ gaps / spread
        if abs(slope) > MAX_SCALE_ERROR + 3 * np.std(gaps - slope * ranges) / np.sqrt(spread):
            names = ", ".join(optic.depth.name for optic in optics if optic.depth)
            yield (
                f"By the depth of {names}, the board's squares are about "
                f"{estimate.board.square / (1 + slope):.3g} m, not {estimate.board.square:g} m. "
                "Measure the printed squares, and give that size in --board."
            )


def _depth_faults(optics: Sequence[Optic], reports: Sequence[CameraReport]) -> Iterator[str]:
    for optic, report in zip(optics, reports, strict=True):
        if optic.depth is None:
            continue
        if report.depth_views < MIN_DEPTH_VIEWS:
            yield (
                f"{optic.depth.name} read the board's depth in {report.depth_views} frames, and "
                f"{MIN_DEPTH_VIEWS} are needed. Check the size of the squares in --board, then "
                "record a matte board facing this camera, 1 to 3 m away."
            )
        elif abs(report.depth_bias_mm or 0) > MAX_BIAS_MM:
            yield (
                f"{optic.depth.name} reads the board {report.depth_bias_mm:+.0f} mm from where the "
                "images put it, which is too much for a bias. Measure the printed squares and "
                "correct --board, or check this camera's lens and depth_unit."
            )


def _vague_cameras(reports: Sequence[CameraReport]) -> Iterator[str]:
    for report in reports:
        if (focal := (report.focal_sigma_px or 0) / report.focal_px) > MAX_FOCAL_SIGMA:
            yield (
                f"The focal length of {report.name} is uncertain by {focal:.0%}. Record the board "
                "nearer to it, tilted 30° each way and out to the image's edges, or give the lens "
                "with --intrinsics."
            )
        elif (
            report.angle_sigma_deg > MAX_ANGLE_SIGMA_DEG
            or report.position_sigma_mm > 1000 * MAX_POSITION_SIGMA * report.distance_m
        ):
            yield (
                f"The pose of {report.name} is uncertain by {report.position_sigma_mm:.0f} mm and "
                f"{report.angle_sigma_deg:.1f}°. Record the board in more places and at more "
                "angles where this camera and another both see it."
            )
