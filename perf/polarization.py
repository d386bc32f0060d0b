"""Speed and agreement against polanalyser, and the studio's body DoLP against the real frame's.

python perf/polarization.py peer|realism [--data ../shared/data]
"""

import argparse
import timeit
from pathlib import Path

import cv2
import numpy as np
import polanalyser

from phspd.polarization.image import analyse
from phspd.polarization.mosaic import split_mosaic
from phspd.simulation.polarized import NOTHING, ROOM, render_polarization
from phspd.simulation.settings import StudioSettings
from phspd.simulation.studio import Studio
from phspd.simulation.view import LUMINANCE
from phspd.storage.images import read_image
from phspd.storage.polarization_files import read_polarization

DEMO_SCALE = 1062.15 / 1893.594
"""The real frame was resized by the ratio of these focal lengths, and saved as JPEG pairs."""
SEEDS = range(100, 124)


def with_polanalyser(mosaic: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    stokes = polanalyser.calcStokes(polanalyser.demosaicing(mosaic), np.radians([0, 45, 90, 135]))
    return polanalyser.cvtStokesToDoLP(stokes), polanalyser.cvtStokesToAoLP(stokes)


def peer(data: Path) -> None:
    mosaic = read_image(data / "polarization/fruits_IMX250MZR.png")
    choices = {
        "bilinear, full size": {"method": "bilinear", "full_size": True},
        "edge-aware, full size": {"full_size": True},
        "edge-aware, cell size": {},
    }
    calls = {"polanalyser": lambda: with_polanalyser(mosaic)}
    calls |= {name: lambda o=options: analyse(mosaic, **o) for name, options in choices.items()}
    rounds = [[timeit.timeit(call, number=1) for call in calls.values()] for _ in range(15)]
    times = np.median(rounds, axis=0)
    for name, seconds in zip(calls, times, strict=True):
        print(f"{name:24}{1000 * seconds:6.1f} ms  {times[0] / seconds:.1f}x")

    dolp, aolp = with_polanalyser(mosaic)
    y, x = np.mgrid[:240, :240]
    disc = np.where(np.hypot(x - 118.3, y - 121.6) < 80, 180.0, 40.0)
    unpolarized = cv2.GaussianBlur(disc, (0, 0), 0.7).round().astype(np.uint8)
    edge = cv2.morphologyEx(disc, cv2.MORPH_GRADIENT, np.ones((3, 3))) > 0
    print(f"polanalyser: false DoLP at an edge {with_polanalyser(unpolarized)[0][edge].mean():.4f}")
    for name, options in list(choices.items())[:2]:
        ours = analyse(mosaic, **options)
        turn = np.degrees(np.abs((ours.aolp - aolp + np.pi / 2) % np.pi - np.pi / 2))
        print(
            f"{name}: median difference in DoLP {np.nanmedian(np.abs(ours.dolp - dolp)):.4f}, "
            f"in AoLP {np.median(turn[dolp > 0.1]):.2f}° where DoLP > 0.1; "
            f"false DoLP at an edge {analyse(unpolarized, **options).dolp[edge].mean():.4f}"
        )


def body_dolp(channels: np.ndarray, body: np.ndarray) -> np.ndarray:
    inner = cv2.erode(body.astype(np.uint8), np.ones((5, 5), np.uint8)) > 0
    return analyse(channels, align=False).dolp[inner]


def as_released(samples: np.ndarray, body: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    def shrunk(image: np.ndarray) -> np.ndarray:
        return cv2.resize(image, None, fx=DEMO_SCALE, fy=DEMO_SCALE)

    def through_jpeg(image: np.ndarray) -> np.ndarray:
        return cv2.imdecode(cv2.imencode(".jpg", image)[1], cv2.IMREAD_COLOR)

    pairs = (np.dstack([*samples[at : at + 2], 0 * samples[0]]) for at in (0, 2))
    pairs = (through_jpeg(shrunk(through_jpeg(pair))) for pair in pairs)
    channels = np.stack([pair[..., colour] for pair in pairs for colour in (0, 1)])
    return channels, shrunk(body.astype(np.float32)) > 0.5


def realism(data: Path) -> None:
    overlay = read_image(data / "phspd-v1/shape_0001.jpg").astype(int)
    body = overlay[..., 2] - overlay[..., 0] > 10  # the authors' predicted body, drawn in blue
    found = {"real": [body_dolp(read_polarization(data / "phspd-v1/polar0-45_0001.jpg"), body)]}
    for seed in SEEDS:
        studio = Studio(StudioSettings(seed=seed, frames=8))
        camera = studio.true_rig["polar"]
        view = studio.scene.view(camera, 0.5)
        buffers = view.normals, view.light @ LUMINANCE, view.material
        mosaic = render_polarization(camera, *buffers, "realistic", np.random.default_rng(0), seed)
        rendered = split_mosaic(mosaic), (view.material > NOTHING) & (view.material < ROOM)
        found.setdefault("studio, raw", []).append(body_dolp(*rendered))
        found.setdefault("studio, as released", []).append(body_dolp(*as_released(*rendered)))
    for name, takes in found.items():
        quartiles = np.array([np.percentile(dolp, [25, 50, 75]) for dolp in takes])
        print(
            f"{name:20} quartiles {np.percentile(np.concatenate(takes), [25, 50, 75]).round(3)}, "
            f"medians of takes {quartiles[:, 1].min():.3f} to {quartiles[:, 1].max():.3f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["peer", "realism"])
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared/data")
    arguments = parser.parse_args()
    {"peer": peer, "realism": realism}[arguments.part](arguments.data)
