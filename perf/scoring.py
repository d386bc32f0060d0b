"""Time and memory of scoring, and P2S beside a plain Open3D loop: python perf/scoring.py"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import open3d as o3d
import pyarrow as pa
import pyarrow.parquet as pq

from phspd.benchmark.metrics.surface import ICP_STEPS, Cloud, surface_errors
from phspd.benchmark.packing import pack_dataset
from phspd.benchmark.scoring.bodies import posed_bodies
from phspd.benchmark.submission import Header, Prediction
from phspd.benchmark.submission_writer import SubmissionWriter
from phspd.benchmark.synthetic.plan import plan_takes
from phspd.benchmark.synthetic.rendering import render_take
from phspd.benchmark.synthetic.settings import SIZES, SynthesisSettings
from phspd.body.loading import load_body
from phspd.storage.arrays import write_arrays
from phspd.storage.dataset import layout
from phspd.storage.dataset.encoding import encode_frame
from phspd.storage.dataset.finishing import finish_dataset
from phspd.storage.dataset.frames import Frame, View, crop_view
from phspd.storage.dataset.reader import Dataset
from phspd.storage.dataset.records import About, Pack, PackedFile, TakeInfo
from phspd.storage.dataset.writer import INDEX_SCHEMA, TakeWriter
from phspd.text import align_columns

PHSPD_TEST_FRAMES, PHSPD_TEST_TAKES = 117_860, 71
FULL_FRAMES = (16, 96)
RNG = np.random.default_rng(0)
# A child's peak memory starts at its parent's unless the child reads its own.
SCORE = """
import re, sys, time
from phspd.cli.app import main
try:
    main(sys.argv[1:])
except SystemExit as stop:
    peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
    print(stop.code, time.process_time(), int(peak) // 1024)
"""


def rendered_frames(folder):
    """Two test takes of the full synthetic set."""
    takes = [t for t in plan_takes(SynthesisSettings(SIZES["full"])) if t.part == "test"]
    jobs = {take.name: take for take in takes[:: len(takes) // 2 + 1]}
    pack_dataset(folder, "synthesize", render_take, jobs, About(), {}, 0, False)
    return Dataset(folder)


def long_dataset(folder, labels):
    """As many labels as PHSPD's test set. The pose task reads no tar, so none is written."""
    packs = []
    frames = np.array_split(np.arange(PHSPD_TEST_FRAMES), PHSPD_TEST_TAKES)
    for number, frame in enumerate(frames):
        info = TakeInfo(f"take{number:02d}", "subject04", "v1", body_model=load_body().identity)
        place, count = folder / layout.TAKES_FOLDER / info.name, len(frame)
        names = "frame_betas", "pose", "transl", "joints"
        stored = {n: values[frame % len(values)] for n, values in zip(names, labels, strict=True)}
        write_arrays(place / "labels.npz", {"frame": frame, **stored})
        row = {"take": info.name, "subject": info.subject, "source": "v1", "group": "slow"}
        row = dict.fromkeys(INDEX_SCHEMA.names, 0) | row | {"action": ""}
        row |= {name: True for name in row if name.startswith("has_")}
        columns = {name: [value] * count for name, value in row.items()} | {"frame": frame}
        pq.write_table(pa.table(columns, INDEX_SCHEMA), place / layout.INDEX_FILE)
        (place / layout.PACK_FILE).touch()
        packs.append(
            Pack(1, info, count, info.name, info.name, {layout.FRAMES_FILE: PackedFile(0, "")})
        )
    finish_dataset(folder, packs, About(), {})
    return Dataset(folder)


def full_frames(folder, samples, count):
    """The person's normals in frames of the polarization camera's size, and the point clouds."""
    info = TakeInfo("take", "subject04", "v1", body_model=load_body().identity)
    frames = []
    for sample in samples:
        normals = sample.main.normals.repeat(3, axis=0).repeat(3, axis=1)
        camera = replace(sample.main.camera, width=768, height=768)
        image = np.zeros(camera.image_shape, np.uint8)
        view = crop_view(View(camera, image, normals.any(axis=-1), normals), (-99, -99, 1224, 1024))
        frames.append(Frame(0, 0.0, [view], sample.label, {"points": sample.points}))
    encoded = [encode_frame(frame) for frame in frames]
    header = Header(method="noisy", tasks=("normals", "surface"), body_model=info.body_model)
    with (
        TakeWriter(folder / "data", info) as take,
        SubmissionWriter(folder / "submission", header) as submission,
    ):
        for number in range(count):
            frame = frames[number % len(frames)]
            take.add(replace(encoded[number % len(frames)], frame=number))
            normals = frame.views[0].normals + 0.2 * frame.views[0].mask[..., None]
            submission.add("take", number, Prediction(normals, None, *disturbed(frame.label)))
    finish_dataset(folder / "data", [take.pack], About(), {})
    return folder / "data", folder / "submission"


def disturbed(label):
    """About as wrong as the paper's best method."""
    noise = RNG.normal(0, 0.07, label.pose.shape).astype(np.float32)
    return label.betas, label.pose + noise, label.transl


def score_row(name, dataset, submission, *options):
    command = [sys.executable, "-c", SCORE, "score", dataset, submission, *options]
    start = time.perf_counter()
    output = subprocess.run(command, capture_output=True, text=True, check=True)
    code, processor, megabytes = output.stdout.splitlines()[-1].split()
    assert code == "0", output.stderr
    return name, f"{time.perf_counter() - start:.1f}", f"{float(processor):.1f}", megabytes


def command_rows(folder, samples):
    long = long_dataset(folder / "long", samples.labels())
    labels, keys = long.labels(), {name: long.index[name].tolist() for name in ("take", "frame")}
    columns = {
        "joints": {"joints": labels.joints + RNG.normal(0, 0.03, labels.joints.shape).astype("f4")},
        "parameters": dict(zip(("betas", "pose", "transl"), disturbed(labels), strict=True)),
    }
    for name, values in columns.items():
        header = Header(method=name, tasks=("pose",), body_model=load_body().identity)
        SubmissionWriter(folder / name, header)
        write_arrays(folder / name / "all.npz", keys | values)
        yield score_row(f"pose, {len(long):,} frames of {name}", long.path, folder / name)
    for count in FULL_FRAMES:
        paths = full_frames(folder / str(count), list(samples)[:4], count)
        yield score_row(f"normals, {count} frames of 1224x1024", *paths, "--tasks", "normals")
        yield score_row(f"surface, {count} frames", *paths, "--tasks", "surface")


def our_p2s(vertices, points):
    return Cloud(points).align(vertices)[1].mean()


def open3d_p2s(vertices, points):
    source, target = (
        o3d.geometry.PointCloud(o3d.utility.Vector3dVector(p.astype(float)))
        for p in (vertices, points)
    )
    registration = o3d.pipelines.registration
    criteria = registration.ICPConvergenceCriteria(max_iteration=ICP_STEPS)
    found = registration.registration_icp(source, target, 10.0, criteria=criteria)
    return np.mean(source.transform(found.transformation).compute_point_cloud_distance(target))


def p2s_rows(samples):
    body, clouds = load_body(), [sample.points for sample in samples]
    faces = body.faces.numpy()
    meshes = posed_bodies(body, disturbed(samples.labels()), slice(None))[0].astype(float)
    pairs = [(Cloud(c).centred(mesh, faces), c) for mesh, c in zip(meshes, clouds, strict=True)]

    def all_metrics(vertices, points):
        return surface_errors(vertices, faces, points)["p2s_mm"] / 1000

    threads = ThreadPoolExecutor(os.cpu_count())
    contenders = {
        "Open3D loop": (map, open3d_p2s),
        "phspd": (threads.map, our_p2s),
        "phspd, all 8 metrics": (threads.map, all_metrics),
    }
    for name, (mapper, p2s) in contenders.items():
        p2s(*pairs[0])
        wall, processor = time.perf_counter(), time.process_time()
        values = list(mapper(p2s, *zip(*pairs, strict=True)))
        seconds = time.perf_counter() - wall, time.process_time() - processor
        yield (
            name,
            *(f"{1000 * s / len(pairs):.1f}" for s in seconds),
            f"{1000 * np.mean(values):.4f}",
        )


def main():
    with tempfile.TemporaryDirectory() as scratch:
        samples = rendered_frames(Path(scratch) / "rendered")
        header = "Rigid P2S, a frame", "Wall (ms)", "Processor (ms)", "P2S (mm)"
        print(*align_columns([header, *p2s_rows(samples)]), "", sep="\n", flush=True)
        header = "phspd score", "Wall (s)", "Processor (s)", "Peak (MB)"
        print(*align_columns([header, *command_rows(Path(scratch), samples)]), sep="\n")


if __name__ == "__main__":
    main()
