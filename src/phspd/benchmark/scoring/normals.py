"""The normals task."""

import numpy as np

from phspd.benchmark.metrics.normals import has_normal, normal_errors
from phspd.benchmark.scoring.hints import normals_hints
from phspd.benchmark.scoring.pairing import Errors, Pairing
from phspd.benchmark.scoring.pictures import draw_normal_maps
from phspd.benchmark.tasks import METRICS
from phspd.benchmark.views import view_of
from phspd.errors import PhspdError
from phspd.storage.dataset.frames import View, crop_view
from phspd.storage.normal_maps import box_slices, read_normal_map

_NAMES = list(METRICS["normals"])


def score_normals(pairing: Pairing) -> Errors:
    windows = pairing.column("normals_window") if pairing.has("normals_window") else None

    def maps(place: int) -> tuple[np.ndarray, np.ndarray]:
        return _maps(pairing, place, None if windows is None else windows[place])

    def measure(place: int) -> tuple[list[float], np.ndarray, float, bool]:
        predicted, truth = maps(place)
        if not (scored := has_normal(truth)).any():
            return [0.0] * len(_NAMES), np.zeros((3, 3)), 0.0, False
        predicted, truth = predicted[scored], truth[scored]
        errors, unanswered = normal_errors(predicted, truth), 1 - has_normal(predicted).mean()
        return [errors[name] for name in _NAMES], truth.T @ predicted / len(truth), unanswered, True

    measured = pairing.each(measure, range(len(pairing)))
    values, covariance, unanswered, has_truth = map(np.array, zip(*measured, strict=True))
    messages = normals_hints(covariance.mean(axis=0))
    if unanswered.any():
        messages.append(
            f"{100 * unanswered.mean():.3g}% of the person's pixels have no normal, and count as "
            "180°. Predict all of the person, also beyond an estimated mask."
        )
    by_frame = dict(zip(_NAMES, values.T, strict=True))
    return Errors(by_frame, messages, lambda place: draw_normal_maps(*maps(place)), has_truth)


def _maps(pairing: Pairing, place: int, window: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The predicted and the true normals, in the box around the person."""
    sample, row = pairing.frames[place], pairing.rows[place]
    view, path = view_of(sample, pairing.view), pairing.submission.normals_file(row)
    if view.normals is None or view.box is None:
        raise PhspdError(
            f"{pairing.frames.path} has no true normals for the {pairing.view} view of "
            f"{pairing.submission.describe(row)}. Score other tasks with --tasks."
        )
    predicted = read_normal_map(path)
    left, top, *size = (0, 0, *predicted.shape[1::-1]) if window is None else map(int, window)
    if size != [view.camera.width, view.camera.height]:
        raise PhspdError(
            f"{path} is a map of {size[0]}x{size[1]} pixels, and the camera's is "
            f"{view.camera.width}x{view.camera.height}. Predict at the camera's size, which for "
            "a mosaic is that of one channel."
        )
    x, y, width, height = view.box
    truth = view.normals[box_slices(view.box)]
    if view.mask is not None:
        truth = truth * view.mask[box_slices(view.box)][..., None]
    cropped = crop_view(View(view.camera, normals=predicted), (x - left, y - top, width, height))
    assert cropped.normals is not None
    return cropped.normals, truth
