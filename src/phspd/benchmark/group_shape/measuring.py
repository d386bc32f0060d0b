"""Measuring one person from a group of images."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from phspd.benchmark.group_shape.combination import combine, novelty
from phspd.benchmark.group_shape.drawing import draw_uncertainty
from phspd.benchmark.group_shape.grouping import (
    MAX_GROUP,
    UncertainMethod,
    opinions_of,
    predict_each,
)
from phspd.benchmark.group_shape.measurements import LEVEL, Measurements, measure_shape
from phspd.benchmark.group_shape.photos import list_photos, read_photo
from phspd.benchmark.method import Method, Observation, Prediction
from phspd.benchmark.runs import RunRecord, open_run
from phspd.benchmark.tasks import MEASURES
from phspd.errors import PhspdError
from phspd.files import write_json
from phspd.progress import progress
from phspd.storage.images import write_image
from phspd.text import align_columns

MEASUREMENTS_VERSION = 1
MEASUREMENTS_FILE, PICTURE_FILE = "measurements.json", "uncertainty.png"


@dataclass(frozen=True, eq=False)
class Measured:
    method: Method
    images: Mapping[str, Observation]
    predictions: Sequence[Prediction]
    """What each image gives alone."""
    views: float
    """How many of the images differ, with near repeats counted in part."""
    height: float | None
    measurements: Measurements

    def record(self) -> dict[str, Any]:
        """The content of measurements.json."""
        shape, metres, margins = self.measurements
        intervals = None
        if margins is not None:
            ends = zip(
                MEASURES, (metres - margins).round(4), (metres + margins).round(4), strict=True
            )
            intervals = {name: [float(low), float(high)] for name, low, high in ends}
        return {
            "version": MEASUREMENTS_VERSION,
            "girths_m": dict(zip(MEASURES, metres.round(4).tolist(), strict=True)),
            "intervals_m": intervals,
            "level": LEVEL,
            "given_height_m": self.height,
            "distinct_views": round(self.views, 2),
            "body_model": self.method.run.body.identity,
            "betas": shape.betas.round(4).tolist(),
            "images": [
                {"name": name, "pose": found.pose.astype(float).round(4).tolist()}
                for name, found in zip(self.images, self.predictions, strict=True)
                if found.pose is not None
            ],
        }

    def lines(self) -> list[str]:
        _, metres, margins = self.measurements
        rows = [["", "cm", "" if margins is None else f"{LEVEL:.0%} interval"]]
        for place, (name, cm) in enumerate(zip(MEASURES, 100 * metres, strict=True)):
            half = None if margins is None else 100 * margins[place]
            interval = "" if half is None else f"{cm - half:5.1f} to {cm + half:5.1f}"
            is_given = name == "height" and self.height is not None
            rows.append([name, f"{cm:5.1f}", "given" if is_given else interval])
        counts = f"Images: {len(self.images)}, of which distinct views: {self.views:.1f}"
        return [*align_columns(rows), counts]

    def write(self, folder: Path) -> None:
        seen = list(self.images.values()), self.predictions, self.measurements.shape
        write_image(folder / PICTURE_FILE, draw_uncertainty(self.method.run.body, *seen))
        write_json(folder / MEASUREMENTS_FILE, self.record())


def open_shape_run(
    run: Path,
    options: Mapping[str, Any] | None = None,
    body: Path | None = None,
    gpu: bool | None = None,
) -> tuple[Method, RunRecord]:
    """A method that finds a shape, set to take its images one by one."""
    method, record = open_run(run, options, body, gpu)
    if "shape" not in method.tasks:
        raise PhspdError(f"{record.method} finds no body shape. Give a run of group-shape.")
    method.group_size = 1
    return method, record


def read_photos(
    method: Method, paths: Sequence[Path], show_progress: bool = False
) -> dict[str, Observation]:
    """From image files and folders of them."""
    files, images = list_photos(paths), {}
    _require_few(files)
    with progress("Reading", len(files), show_progress) as advance:
        for file in files:
            images[str(file)] = read_photo(method, file)
            advance(1)
    return images


def measure_images(
    method: Method, images: Mapping[str, Observation], height: float | None = None
) -> Measured:
    """A method without variances gives the mean of its shapes, and no intervals."""
    _require_few(images)
    predictions = predict_each(method, list(images.values()))
    opinions = opinions_of(method, predictions)
    is_uncertain = isinstance(method, UncertainMethod)
    shape = method.combined(opinions) if is_uncertain else combine(opinions, "mean")  # type: ignore[attr-defined]
    measurements = measure_shape(method.run.body, shape, height)
    views = float(novelty(opinions).sum())
    return Measured(method, images, predictions, views, height, measurements)


def _require_few(images: Iterable[object]) -> None:
    if not 0 < (count := len(list(images))) <= MAX_GROUP:
        raise PhspdError(
            f"A group cannot have {count} images. Give 1 to {MAX_GROUP} of one person."
        )
