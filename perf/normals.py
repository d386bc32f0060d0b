"""Accuracy and speed of `phspd normals`, with labels from `phspd annotate`.

python perf/normals.py studio|lag|truth|real|speed [--data ../shared/data] [--work DIR]

Takes and labels are kept in --work, if it is given, and used again.
"""

import argparse
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from phspd.annotation.annotate import annotate
from phspd.annotation.normals.job import write_normals
from phspd.annotation.normals.opening import open_fusion
from phspd.annotation.normals.settings import NormalSettings
from phspd.annotation.settings import AnnotationSettings
from phspd.geometry.camera import Camera
from phspd.geometry.mesh import unit, vertex_normals
from phspd.geometry.raster import rasterise
from phspd.polarization.pictures import draw_normals
from phspd.simulation.settings import StudioSettings
from phspd.simulation.studio import simulate
from phspd.simulation.truth import Surface, read_truth
from phspd.storage.images import write_image
from phspd.storage.normal_maps import FrameNormals
from phspd.storage.opening import open_take

FRAMES = 16
SCORED_FRAMES = (4, 8, 12)
SENSORS = ("depth", "keypoints", "polarization")
COLUMNS = "mean°  median°  detail  covered%  outside%  mask IoU"


def exact_normals(camera: Camera, vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    turned = vertex_normals(vertices, faces) @ camera.T_camera_world[:3, :3].T
    return unit(rasterise(camera, vertices, faces).interpolate(turned))


def degrees_between(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.degrees(np.arccos((a * b).sum(-1).clip(-1, 1)))


def score(result: FrameNormals, camera: Camera, surface: Surface) -> np.ndarray:
    """The values of `COLUMNS`, against the whole outline of the person."""
    truth = exact_normals(camera, surface.clothed, surface.clothed_faces)
    naked = exact_normals(camera, surface.naked, surface.faces)
    person, given, mask = truth.any(-1), result.confidence > 0, result.masks[camera.name]
    errors = degrees_between(result.normals[person & given], truth[person & given])
    over = person & given & naked.any(-1)
    details = [(normals[over] - naked[over]).ravel() for normals in (result.normals, truth)]
    shares = 100 * np.array([len(errors), (given & ~person).sum()]) / person.sum()
    overlap = (mask & person).sum() / (mask | person).sum()
    return np.array(
        [errors.mean(), np.median(errors), np.corrcoef(details)[0, 1], *shares, overlap]
    )


def show(name: str, rows: list[np.ndarray]) -> None:
    print(f"{name:36}" + "".join(f"{value:9.2f}" for value in np.mean(rows, axis=0)), flush=True)


def labelled(take: Path, work: Path) -> Path:
    labels = work / f"{take.name}-labels"
    if not (labels / "labels.npz").exists():
        annotate(open_take(take), labels, AnnotationSettings(pictures=0))
    return labels


def simulated(work: Path, name: str, **settings: object) -> Path:
    if not (work / name).exists():
        simulate(work / name, StudioSettings(**{"frames": FRAMES, "sensors": SENSORS, **settings}))
    return work / name


def scores(take: Path, work: Path, **settings: object) -> Iterator[np.ndarray]:
    truth = read_truth(take)
    fusion = open_fusion(take, labelled(take, work), NormalSettings(**settings))
    for frame in SCORED_FRAMES:
        if fusion.labels.accepted[frame]:
            yield score(fusion.frame(frame), truth.rig["polar"], truth.surface(frame))
        else:
            print(f"{take.name}: the label of frame {frame} was rejected")


def studio(_data: Path, work: Path) -> None:
    for rig, first_seed in (("v1", 900), ("v2", 950)):
        tuned, paper, unaligned = [], [], []
        for seed, group in enumerate(("slow", "medium", "fast") * 2, first_seed):
            take = simulated(work, f"{rig}-{seed}", rig=rig, seed=seed, action=group)
            show(f"{take.name} {group}", rows := list(scores(take, work)))
            tuned += rows
            paper += scores(take, work, recipe="paper")
            unaligned += scores(take, work, align=False)
        for name, rows in (("tuned", tuned), ("--no-align", unaligned), ("paper", paper)):
            show(f"{rig} {name}", rows)


def lag(_data: Path, work: Path) -> None:
    clocks = {"in step": {"in_step": True}, "lagging": {}, "untimed": {"timestamps": False}}
    for name, clock in clocks.items():
        rows = []
        for seed, rig in enumerate(("v1", "v1", "v2"), 700):
            take = simulated(work, f"{name}-{seed}", rig=rig, seed=seed, action="fast", **clock)
            rows += scores(take, work)
        show(name, rows)


def truth(data: Path, work: Path) -> None:
    take, stored = data / "studio-take", np.load(data / "studio-take.truth.npz")
    camera, faces = open_take(take).rig["polar"], stored["faces"]
    for recipe in ("tuned", "paper"):
        fusion = open_fusion(take, labelled(take, work), NormalSettings(recipe))
        for frame, naked, clothed in zip(
            *(stored[k] for k in ("mesh_frame", "naked", "clothed")), strict=True
        ):
            result = fusion.frame(int(frame))
            show(
                f"{recipe} frame {frame}",
                [score(result, camera, Surface(naked, faces, clothed, faces))],
            )
            write_image(work / f"studio-take-{recipe}-{frame}.png", draw_normals(result.normals))


def own_normals(camera: Camera, depth: np.ndarray) -> np.ndarray:
    """By Sobel differences of the smoothed points, where a whole 15x15 patch is one surface."""
    points = cv2.GaussianBlur(camera.pixel_rays * depth[..., None], (15, 15), 3.5)
    normals = unit(np.cross(cv2.Sobel(points, -1, 0, 1), cv2.Sobel(points, -1, 1, 0)))
    spread = cv2.morphologyEx(depth, cv2.MORPH_GRADIENT, np.ones((15, 15), np.uint8))
    return normals * ((depth > 0) & (spread < 0.07))[..., None]


def real(data: Path, work: Path) -> None:
    print(f"{'left out in turn':39}mean°  median°  covered%")
    for path in sorted((data / "real-people").glob("person*")):
        take, labels = open_take(path), labelled(path, work)
        for recipe in ("tuned", "paper"):
            rows = []
            for camera in take.rig.of_kind("depth"):
                others = set(take.rig.devices) - {camera.device}
                fusion = open_fusion(
                    path, labels, NormalSettings(recipe, camera.name), devices=others
                )
                fused = fusion.frame(0).normals
                own = own_normals(camera, take.depth(camera, 0))
                both = own.any(-1) & fused.any(-1)
                errors = degrees_between(own[both], fused[both])
                rows.append(
                    [errors.mean(), np.median(errors), 100 * both.sum() / own.any(-1).sum()]
                )
                picture = np.hstack([draw_normals(own), draw_normals(fused)])
                write_image(work / f"{path.name}-{recipe}-{camera.name}.png", picture)
            show(f"{path.name} {recipe}", rows)


def speed(_data: Path, work: Path) -> None:
    print("seconds a frame: with set-up, without it, and of CPU with set-up")
    for rig in ("v1", "v2"):
        take = simulated(
            work, f"speed-{rig}", rig=rig, seed=800, frames=45, sensors=(*SENSORS, "color")
        )
        labels = labelled(take, work)
        for recipe in ("tuned", "paper"):
            open_fusion(take, labels, NormalSettings(recipe)).frame(0)
            shutil.rmtree(work / "timed", ignore_errors=True)
            started, cpu_started = time.perf_counter(), time.process_time()
            fusion = open_fusion(take, labels, NormalSettings(recipe))
            ready = time.perf_counter()
            count = len(write_normals(fusion, work / "timed").written)
            each = (time.perf_counter() - np.array([started, ready])) / count
            cpu = (time.process_time() - cpu_started) / count
            print(f"{rig} {recipe:6} {each[0]:.3f} {each[1]:.3f} {cpu:.3f}", flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (studio, lag, truth, real, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared/data")
    parser.add_argument("--work", type=Path)
    arguments = parser.parse_args()
    if arguments.part in ("studio", "lag", "truth"):
        print(" " * 40 + COLUMNS)
    with tempfile.TemporaryDirectory() as scratch:
        parts[arguments.part](arguments.data, arguments.work or Path(scratch))


if __name__ == "__main__":
    main()
