"""An event camera: each pixel fires when its log brightness has moved by its own threshold."""

from collections.abc import Iterator

import numpy as np

from phspd.geometry.raster import Window
from phspd.simulation.view import LUMINANCE, View
from phspd.simulation.virtual_cameras import GreyCamera, Layers
from phspd.storage.events import make_events

RENDERS_PER_SECOND = 90
"""Between renders brightness is taken to change evenly."""
THRESHOLD, THRESHOLD_SPREAD = 0.25, 0.15
NOISE_EVENTS_PER_PIXEL_S = 0.1
HOT_PIXELS, HOT_PIXEL_EVENTS_PER_S = 20, 200
_DARKEST = 0.01


class EventCamera(GreyCamera):
    def events(self, start: float, stop: float) -> Iterator[np.ndarray]:
        """Batches of `storage.events.EVENT`, in order of time."""
        width, height = self.camera.width, self.camera.height
        rng = self.settings.rng("event pixels", self.camera.name)
        thresholds = THRESHOLD * np.exp(rng.normal(0, THRESHOLD_SPREAD, (height, width)))
        thresholds = thresholds.astype(np.float32)
        hot = rng.integers(width * height, size=HOT_PIXELS)
        rng = self.settings.rng("event noise", self.camera.name, start)

        times = np.linspace(start, stop, render_count(stop - start) + 1)
        earlier = self.scene.foreground(self.camera, start)
        brightness = self.composite(earlier)[1]
        fired_at = brightness + thresholds * rng.uniform(-0.5, 0.5, brightness.shape)
        fired_at = fired_at.astype(np.float32)
        for begin, end in zip(times[:-1].tolist(), times[1:].tolist(), strict=True):
            views = self.scene.foreground(self.camera, end)
            window = _covering([view.window for view in (*earlier, *views)])
            now, part = self.composite(views, window)[1], window.slices
            y, x, share, on = cross_thresholds(
                brightness[part], now, fired_at[part], thresholds[part]
            )
            brightness[part], earlier = now, views

            count = rng.poisson(NOISE_EVENTS_PER_PIXEL_S * width * height * (end - begin))
            repeats = rng.poisson(HOT_PIXEL_EVENTS_PER_S * (end - begin), HOT_PIXELS)
            stray = np.concatenate([rng.integers(width * height, size=count), hot.repeat(repeats)])
            share = np.concatenate([share, rng.random(len(stray))])
            events = make_events(
                np.rint((begin + share * (end - begin)) * 1e6),
                np.concatenate([x + window.left, stray % width]),
                np.concatenate([y + window.top, stray // width]),
                np.concatenate([on, rng.random(len(stray)) < 0.5]),
            )
            yield events[np.argsort(events["t"], kind="stable")]

    def _layers(self, view: View) -> Layers:
        return (np.log(view.light @ LUMINANCE + _DARKEST),)


def render_count(seconds: float) -> int:
    return max(round(seconds * RENDERS_PER_SECOND), 1)


def cross_thresholds(
    before: np.ndarray, after: np.ndarray, fired_at: np.ndarray, thresholds: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each event's row, column, share of the interval and polarity. Updates `fired_at`."""
    crossings = np.trunc((after - fired_at) / thresholds) * (after != before)
    pixels = np.nonzero(crossings)
    counts = np.abs(crossings[pixels]).astype(int)
    at = pixels[0].repeat(counts), pixels[1].repeat(counts)
    nth = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts) + 1
    level = fired_at[at] + np.sign(crossings[at]) * nth * thresholds[at]
    fired_at += crossings * thresholds
    return *at, ((level - before[at]) / (after[at] - before[at])).clip(0, 1), crossings[at] > 0


def _covering(windows: list[Window]) -> Window:
    boxes = np.array([w for w in windows if w.width and w.height] or [Window(0, 0, 0, 0)])
    low, high = boxes[:, :2].min(axis=0), (boxes[:, :2] + boxes[:, 2:]).max(axis=0)
    return Window(*low.tolist(), *(high - low).tolist())
