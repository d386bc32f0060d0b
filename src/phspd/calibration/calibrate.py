"""Calibrating a rig from a recording of a moving board."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from phspd.calibration.depth import read_board_depth
from phspd.calibration.diagnosis import advise_on_missing_board
from phspd.calibration.footage import with_intrinsics
from phspd.calibration.model import CornerViews, corner_errors
from phspd.calibration.optics import Optic, group_optics
from phspd.calibration.refusals import require_certainty, require_support
from phspd.calibration.report import CameraReport, Report, report_cameras
from phspd.calibration.sightings import MAX_FRAMES, Sightings, choose_frames, find_boards
from phspd.calibration.solving import Solution, Solver
from phspd.calibration.world import find_floor, upright_frame
from phspd.errors import PhspdError
from phspd.geometry.board import Board
from phspd.geometry.rig import Rig
from phspd.storage.take import Take

MAX_CAMERAS = 64
MAX_CORNERS = 1_000_000
"""Of all cameras and frames together; the bundle then needs about 2 GB."""
MIN_VIEWS_FOR_POSE = 3
MIN_VIEWS_FOR_LENS = 6
MAX_UNTIMED_SIGMA_DEG = 1.25
"""Lags that would leave a camera's pose more doubtful than this are fitted after all."""
NOTABLE_LAG_MS = 30
LOW_COVERAGE = 0.3


@dataclass(frozen=True)
class Calibration:
    rig: Rig
    report: Report
    Ts_world_board: np.ndarray
    """(F, 4, 4) in the frames that showed the board."""
    corners: dict[str, np.ndarray]
    errors: dict[str, np.ndarray]
    """By camera: (V, N, 2) pixels of the corners seen, and their reprojection errors."""


@threadpool_limits.wrap(1, "blas")  # the matrices are small: more threads only wait on each other
def calibrate(
    take: Take,
    board: Board,
    intrinsics: Path | None = None,
    frames: Container[int] | None = None,
    fit_lags: bool | None = None,
    max_frames: int = MAX_FRAMES,
    show_progress: bool = False,
) -> Calibration:
    """Find every camera's lens, pose and depth bias, or raise a `PhspdError` that says why not.

    `take` comes from `footage.open_footage`. Lenses come from the file `intrinsics`, else from the
    take, else from the board. With `fit_lags` the poses allow for cameras that run behind their
    timestamps. That is the default for a rig with depth; other tools pair frames by number.
    """
    rig, given = with_intrinsics(take.rig, intrinsics) if intrinsics else (take.rig, set())
    optics = group_optics(rig)
    if len(optics) > MAX_CAMERAS:
        raise PhspdError(f"{take.path} has over {MAX_CAMERAS} cameras. Choose some with --devices.")
    affordable = MAX_CORNERS // (len(optics) * len(board.corners))
    chosen = choose_frames(take, frames, min(max_frames, affordable))
    if not len(chosen):
        raise PhspdError(f"{take.path} has no frames to search. Check the path and --frames.")
    seen = find_boards(take, [optic.cameras[0] for optic in optics], board, chosen, show_progress)

    views = _usable_views(take, optics, board, seen)
    held = [i for i, optic in enumerate(optics) if given & {c.name for c in optic.cameras}]
    solver = Solver(optics, views, partial(read_board_depth, take, optics, chosen), held)
    solution = solver.without_wrong_lenses(solver.solve(board, seen.times))
    lags = solution.estimate.lags
    reports = report_cameras(optics, solution, lags)
    require_support(optics, solution, reports, chosen)
    notes = []
    for index in sorted(solution.free_lenses):
        if (lens := optics[index].lens).has_intrinsics:
            finding = (
                f"The lens given for {lens.name} does not fit its images (focal length "
                f"{lens.K[0, 0]:.0f} px, against {reports[index].focal_px:.0f} px from the board)."
            )
            if index in held:
                raise PhspdError(f"{finding} Correct {intrinsics}, or leave it out.")
            notes.append(f"{finding} It was found afresh.")

    if not (rig.of_kind("depth") if fit_lags is None else fit_lags):
        plain = solver.trust_timestamps(solution)
        plain_reports = report_cameras(optics, plain, lags)
        doubt = max(report.angle_sigma_deg for report in plain_reports)
        if fit_lags is False or doubt < MAX_UNTIMED_SIGMA_DEG:
            solution, reports = plain, plain_reports
            notes += _lag_notes(reports)
    require_certainty(reports)
    notes += _data_notes(optics, reports, seen)
    return _in_world(
        take, optics, solution, Report(str(board), len(chosen), False, "", reports, tuple(notes))
    )


def _usable_views(
    take: Take, optics: Sequence[Optic], board: Board, seen: Sightings
) -> CornerViews:
    """The views of cameras that have enough. A depth camera may do without, beside one that has."""
    counts = np.bincount(seen.views.camera, minlength=len(optics))
    needed = [MIN_VIEWS_FOR_POSE if o.lens.has_intrinsics else MIN_VIEWS_FOR_LENS for o in optics]
    enough = counts >= needed
    devices = {optic.lens.device for optic, ok in zip(optics, enough, strict=True) if ok}
    for index in np.flatnonzero(~enough).tolist():
        optic, camera = optics[index], optics[index].cameras[0]
        if optic.depth and camera.device in devices and optic.lens.has_intrinsics:
            continue
        if not optic.sees_print:
            raise PhspdError(
                f"{camera.name} cannot see the board's print. Record its infrared images too; or "
                "record its colour camera, and give the depth camera's lens with --intrinsics."
            )
        if repeats := seen.repeats[camera.name]:
            raise PhspdError(
                f"{camera.name} has {counts[index]} different images of the board and {repeats} "
                f"exact copies, where {needed[index]} different ones are needed. Check that the "
                "camera has not stalled, and record the board as it moves."
            )
        damage = (
            f" {len(seen.unreadable)} images could not be read: {seen.unreadable[0]}"
            if seen.unreadable
            else ""
        )
        raise PhspdError(
            f"{camera.name} found the board in {counts[index]} of {len(seen.frames)} frames, and "
            f"{needed[index]} are needed.{damage} {advise_on_missing_board(take, camera, board)}"
        )
    return seen.views[enough[seen.views.camera]]


def _lag_notes(reports: Sequence[CameraReport]) -> Iterator[str]:
    for report in reports:
        if abs(report.lag_ms) > NOTABLE_LAG_MS:
            yield (
                f"{report.name} seems to take its images {abs(report.lag_ms):.0f} ms "
                f"{'after' if report.lag_ms > 0 else 'before'} the others. The poses are the "
                "best for frames paired as recorded, and their uncertainty includes this. "
                "--fit-lags allows for the lag, and gives truer poses."
            )


def _data_notes(
    optics: Sequence[Optic], reports: Sequence[CameraReport], seen: Sightings
) -> Iterator[str]:
    found = [r for optic, r in zip(optics, reports, strict=True) if not optic.lens.has_intrinsics]
    thin = [report.name for report in found if (report.coverage or 0) < LOW_COVERAGE]
    if thin:
        yield (
            f"The board covered under {LOW_COVERAGE:.0%} of the image of {', '.join(thin)}, so the "
            "lens is a guess outside that part. To use all of it, take the board to the edges."
        )
    for optic, report in zip(optics, reports, strict=True):
        if optic.sees_print and not report.views:
            yield (
                f"{report.name} did not show the board's print, so it was placed by its depth and "
                "its device's other camera. A larger board would place it better."
            )
    if seen.repeats:
        yield (
            f"{seen.repeats.total()} images of {', '.join(sorted(seen.repeats))} were exact copies "
            "of earlier ones, and were passed over."
        )
    if seen.unreadable:
        yield f"{len(seen.unreadable)} images were passed over. The first: {seen.unreadable[0]}"


def _in_world(
    take: Take, optics: Sequence[Optic], solution: Solution, report: Report
) -> Calibration:
    estimate, views = solution.estimate, solution.corners
    pairs = zip(optics, estimate.cameras, strict=True)
    solved = {camera.name: camera for optic, found in pairs for camera in optic.calibrated(found)}
    cameras = [solved[camera.name] for camera in take.rig.cameras]
    boards, first = estimate.Ts_world_board[np.unique(views.frame)], estimate.cameras[0]
    if floor := find_floor(take, cameras):
        T_new_old = upright_frame(floor, np.median(boards[:, :3, 3], axis=0), first)
        world = f"y is up, the floor is at y = 0, and z points towards {first.name}"
    else:
        T_new_old = first.T_camera_world
        why = "no floor was seen" if take.rig.of_kind("depth") else "finding the floor needs depth"
        world = f"the frame of {first.name} ({why})"
    T_old_new = np.linalg.inv(T_new_old)
    rig = Rig(
        tuple(replace(c, T_camera_world=c.T_camera_world @ T_old_new) for c in cameras),
        take.rig.fps,
    )
    errors = corner_errors(estimate, views)
    own = {camera.name: views.camera == index for index, camera in enumerate(estimate.cameras)}
    return Calibration(
        rig,
        replace(report, floor_found=floor is not None, world=world),
        T_new_old @ boards,
        {name: views.pixels[mine] for name, mine in own.items()},
        {name: errors[mine] for name, mine in own.items()},
    )
