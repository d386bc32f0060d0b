"""Accuracy and speed of `phspd annotate`, against the paper's recipe in the same run.

python perf/annotation.py SECTION...

Sections: accuracy ingredients rejection lag steadiness girths people speed memory gpu
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
import torch
from annotation_takes import CACHE, DATA, damaged, joint_errors_mm, pooled_takes, studio_take

from phspd.annotation.annotate import annotate
from phspd.annotation.job import open_job
from phspd.annotation.recipes.survey import floor_of, gatherer_of, survey
from phspd.annotation.recipes.tuned import WINDOW_FRAMES
from phspd.annotation.settings import AnnotationSettings
from phspd.body.girths import measure_vertices
from phspd.body.loading import load_body
from phspd.body.skeleton import LIMB_JOINTS
from phspd.fitting.evidence import Evidence
from phspd.fitting.folds import with_folds
from phspd.fitting.garments import Garments, garments_of
from phspd.fitting.mannequin import mannequin_of
from phspd.fitting.solver import fit_poses
from phspd.simulation.truth import read_truth
from phspd.storage.opening import open_take

SOURCES = ("files", "depth")
PAPER_FRAMES = 4
"""In each of two runs of each take, since the paper's recipe is slow."""


def run(take, **settings):
    take = open_take(take) if isinstance(take, Path) else take
    with tempfile.TemporaryDirectory() as out:
        return annotate(take, out, AnnotationSettings(**{"pictures": 0, **settings}))


def errors(path, **settings):
    return joint_errors_mm(path, run(path, **settings).labels).mean(1)


def accuracy():
    rows = {}
    print("mm: tuned with files, tuned from depth, paper with files")
    for name, path in pooled_takes().items():
        count = len(open_take(path).frames)
        runs = [range(start, start + PAPER_FRAMES) for start in (count // 4, 3 * count // 4)]
        paper = np.concatenate([errors(path, recipe="paper", frames=frames) for frames in runs])
        rows[name] = [*(errors(path, keypoints=source) for source in SOURCES), paper]
        print(f"{name:16}", *(f"{column.mean():6.1f}" for column in rows[name]), flush=True)
    for title, column in zip((*SOURCES, "paper"), zip(*rows.values(), strict=True), strict=True):
        pooled = np.concatenate(column)
        print(
            f"{title}: mean {pooled.mean():.1f} mm, median {np.median(pooled):.1f} mm, "
            f"{100 * (pooled > 30).mean():.1f}% of {len(pooled)} frames over 30 mm"
        )


def ingredients():
    def in_step(_, camera, frames, times):
        return np.zeros(len(frames)), np.zeros(len(frames))

    def naked(*arguments):
        return Garments(*(0 * values for values in vars(garments_of(*arguments)).values()))

    without = {
        "nothing": {},
        "each view's own instant": {"annotation.evidence.gathering.Gatherer._offsets": in_step},
        "the layer of clothes": {"fitting.mannequin.garments_of": naked},
        "allowing for skirts": {"fitting.solver.allow_for_skirt": lambda figure: None},
        "recovery of lost limbs": {"fitting.solver.recover": lambda problem: None},
        "the rig check": {"annotation.recipes.survey.correct_rig": lambda job, problem: None},
    }
    for name, changes in without.items():
        with ExitStack() as stack:
            for target, stand_in in changes.items():
                stack.enter_context(patch(f"phspd.{target}", stand_in))
            mannequin_of.cache_clear()
            pooled = np.concatenate([errors(path) for path in pooled_takes().values()])
        print(f"without {name}: {pooled.mean():.1f} mm, {100 * (pooled > 30).mean():.1f}% over 30")
    mannequin_of.cache_clear()


def rejection():
    paths = [path for path in pooled_takes().values() if path.parent == CACHE]
    for source in SOURCES:
        results = [run(damaged(path, seed), keypoints=source) for seed, path in enumerate(paths)]
        labels = [each.labels for each in results]
        bad = np.concatenate(list(map(joint_errors_mm, paths, labels))).mean(1) > 30
        rejected = ~np.concatenate([each.accepted for each in labels])
        unseen = np.concatenate([each.reasons for each in results]) == "no view shows the person"
        print(
            f"{source}: rejected {rejected[bad].sum()} of {bad.sum()} frames over 30 mm, "
            f"and {rejected[~bad].sum()} of {(~bad).sum()} good frames, "
            f"{unseen[~bad].sum()} of them because no view shows the person"
        )
        accepted = np.concatenate([run(path, keypoints=source).labels.accepted for path in paths])
        print(f"{source}, undamaged: rejected {(~accepted).sum()} of {len(accepted)}")


def lag():
    clocks = {"in step": {"in_step": True}, "stamped": {}, "unstamped": {"timestamps": False}}
    for name, clock in clocks.items():
        paths = [
            studio_take(f"{action}-{name}", seed=9100 + seed, action=action, frames=45, **clock)
            for seed, action in enumerate(("boxing", "tennis", "badminton"))
        ]
        print(f"{name}: {np.concatenate([errors(path) for path in paths]).mean():.1f} mm")


def steadiness():
    jitter, slide, speeds = [], [], []
    for path in pooled_takes().values():
        if path.parent != CACHE:
            continue
        labels = run(path).labels
        found, truth = labels.joints, read_truth(path).labels.joints[labels.frame]
        steps, true_steps = (np.linalg.norm(np.diff(j, axis=0), axis=-1) for j in (found, truth))
        wobble, true_wobble = (np.linalg.norm(np.diff(j, 2, 0), axis=-1) for j in (found, truth))
        jitter += [*wobble[:, LIMB_JOINTS][true_wobble[:, LIMB_JOINTS] < 0.001]]
        slide += [*steps[:, 7:9][true_steps[:, 7:9] < 0.001]]
        fast = true_steps[:, 20:22] > 0.2
        speeds += [*steps[:, 20:22][fast] / true_steps[:, 20:22][fast]]
    print(f"second difference of a steady joint: median {1e3 * np.median(jitter):.1f} mm")
    print(f"step of a planted ankle: median {1e3 * np.median(slide):.1f} mm a frame")
    print(f"speed of a wrist above 3 m/s: median {np.median(speeds):.3f} of the truth")


def girths():
    misses = []
    for seed, action in enumerate(("turning", "walking", "warming_up", "waving") * 2):
        rig = "v1" if seed < 4 else "v2"
        settings = {"seed": 9200 + seed, "action": action, "clothes_m": 0.015, "rig": rig}
        path = studio_take(f"girths-{seed}", frames=27, **settings)
        rest = read_truth(path).person.pose(np.zeros((1, 24, 3)), np.zeros((1, 3)), np.zeros(1))
        truth, found = measure_vertices(load_body(), rest.naked[0]), run(path).girths
        misses.append([100 * (found[name] - truth[name]) for name in ("chest", "waist", "hips")])
    print("chest, waist, hips in cm: mean absolute", np.abs(misses).mean(0).round(1))
    print("worst", np.abs(misses).max(0).round(1), "; mean signed", np.mean(misses, 0).round(1))


def people():
    import trimesh

    for path in sorted((DATA / "real-people").glob("person*")):
        for source in SOURCES:
            three = open_take(path, devices=("kinect0", "kinect3", "kinect5"))
            few, every = run(three, keypoints=source).labels, run(path, keypoints=source).labels
            apart = np.linalg.norm(few.joints - every.joints, axis=-1)[0, LIMB_JOINTS].mean()
            arrays = (few.betas, few.pose[0], few.transl[0], few.clothing)
            bodies = [load_body()(*map(torch.from_numpy, arrays[:count])) for count in (3, 4)]
            meshes = [
                trimesh.Trimesh(b.vertices.numpy(), load_body().faces.numpy()) for b in bodies
            ]
            points = []
            for camera in three.rig.of_kind("depth"):
                depth = three.depth(camera, 0)
                pixels = np.argwhere(depth > 0)[::500, ::-1]
                points.append(camera.unproject(pixels, depth[pixels[:, 1], pixels[:, 0]]))
            naked, clothed = (
                np.median(trimesh.proximity.closest_point_naive(mesh, np.vstack(points))[1])
                for mesh in meshes
            )
            print(
                f"{path.name}, {source}: three views within {1000 * apart:.1f} mm of eight; "
                f"points a median {1e3 * clothed:.1f} mm from clothes, {1e3 * naked:.1f} from skin"
            )


def _long_take(frames):
    """A ten-second clip played forwards and backwards, through hard links."""
    clip, path = studio_take("clip", seed=9300, action="jogging", frames=150), CACHE / f"x{frames}"
    if not (path / "rig.json").exists():
        for file in [*clip.glob("*/*.png"), *clip.glob("keypoints/*/*.json")]:
            folder, own = path / file.parent.relative_to(clip), int(file.name[:6])
            folder.mkdir(parents=True, exist_ok=True)
            for frame in {*range(own, frames, 298), *range(-own % 298, frames, 298)}:
                (folder / f"{frame:06d}{file.name[6:]}").hardlink_to(file)
        shutil.copy(clip / "rig.json", path)
    return path


def speed():
    path, frames = _long_take(1300), 1300
    files = sorted(path.glob("*/*.png"))[::5]
    cv2.setNumThreads(1)
    start = time.perf_counter()
    for file in files:
        cv2.imread(str(file), cv2.IMREAD_UNCHANGED)
    decode = (time.perf_counter() - start) * 5 / frames
    run(path, frames=range(3))
    paper = run(path, recipe="paper", frames=range(48)).seconds / 48
    print(
        f"ms a frame: decoding with OpenCV on one core {1e3 * decode:.1f}, paper {1e3 * paper:.0f}"
    )
    for source in SOURCES:
        command, _ = _command(path, "--keypoints", source)
        for name, seconds in ("API", run(path, keypoints=source).seconds), ("command", command):
            each = seconds / frames
            print(
                f"{source}, {name}: {1e3 * each:.1f} ms a frame, {paper / each:.0f} times paper, "
                f"{each / decode:.1f} times decoding"
            )
    short = DATA / "studio-take"
    ratio = run(short, recipe="paper").seconds / run(short).seconds
    print(f"studio-take, 30 frames, API: {ratio:.0f} times paper")


def _command(path, *options):
    """Seconds and peak megabytes of the whole command."""
    wrapper = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, capture_output=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)"
    )
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "phspd", "annotate", str(path), "--out", out, *options]
        start = time.perf_counter()
        printed = subprocess.check_output([sys.executable, "-c", wrapper, *command], text=True)
    return time.perf_counter() - start, json.loads(printed.splitlines()[-1])


def memory():
    for frames in (1300, 13_000):
        seconds, peak = _command(_long_take(frames))
        print(f"{frames} frames: {seconds:.0f} s, peak {peak} MB")


def gpu():
    path = _long_take(1300)
    with open_job(open_take(path), AnnotationSettings(gpu=True), CACHE) as job:
        chunks = job.observer.observe(
            job.frames[:WINDOW_FRAMES], job.new_source(), gatherer_of(job)
        )
        evidence = Evidence.join(list(chunks))
        figure = with_folds(survey(job, evidence))
        for _ in range(3):
            start = time.perf_counter()
            fit_poses(figure, evidence.to(job.device), floor_of(job), job.pool).parameters.cpu()
            print(f"solver: {len(evidence) / (time.perf_counter() - start):.0f} frames/s")
    for source in SOURCES:
        on_gpu, on_cpu = (run(path, keypoints=source, gpu=use) for use in (True, False))
        apart = np.linalg.norm(on_gpu.labels.joints - on_cpu.labels.joints, axis=-1)[:, LIMB_JOINTS]
        print(
            f"{source}: files to labels {1300 / on_gpu.seconds:.0f} frames/s (CPU "
            f"{1300 / on_cpu.seconds:.0f}); joints apart by a mean {1e3 * apart.mean():.2f} mm, "
            f"99th percentile {1e3 * np.percentile(apart, 99):.2f} mm"
        )


if __name__ == "__main__":
    for section in sys.argv[1:] or ["accuracy"]:
        print(f"== {section}", flush=True)
        globals()[section]()
