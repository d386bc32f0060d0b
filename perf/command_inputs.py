"""Small and large inputs for every command. Large ones repeat small ones through hard links."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import wraps

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from phspd.body.loading import OPEN_BODY_PATH
from phspd.storage.arrays import write_arrays
from phspd.storage.dataset import layout
from phspd.storage.dataset.finishing import finish_dataset
from phspd.storage.dataset.records import read_manifest, record_bytes
from phspd.storage.frame_files import write_timestamps
from phspd.storage.images import read_image, write_image
from phspd.storage.labels import read_labels, write_labels
from phspd.storage.opening import open_take
from phspd.storage.rig_file import read_rig, write_rig
from phspd.storage.tables import read_table, write_table
from phspd.storage.take_metadata import write_metadata

BOARD = "charuco:7x5:0.15:0.1125:4X4_50"
SEED = 8100
CLIP_FRAMES = 12
BOARD_FRAMES = 39


def kept(make):
    """`make(inputs, path, *sizes)` runs once; after that the method only gives the path."""

    @wraps(make)
    def path_of(inputs, *sizes):
        name = "-".join([make.__name__, *map(str, sizes)])
        path, done = inputs.folder / name, inputs.folder / f".{name}"
        if not done.exists():
            shutil.rmtree(path, ignore_errors=True)
            make(inputs, path, *sizes)
            done.touch()
        return path

    return path_of


def phspd(*arguments):
    command = [sys.executable, "-m", "phspd", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def there_and_back(frames, length):
    """Which frame of a clip each frame shows, when it plays forwards and then backwards."""
    place = np.arange(frames) % (2 * length - 2)
    return np.minimum(place, 2 * length - 2 - place)


def lengthen(clip, path, frames):
    take = open_take(clip)
    shown = take.frames[there_and_back(frames, len(take.frames))]
    for file in [*clip.glob("*/0*"), *clip.glob("keypoints/*/0*")]:
        (folder := path / file.parent.relative_to(clip)).mkdir(parents=True, exist_ok=True)
        for frame in np.flatnonzero(shown == int(file.name[:6])):
            os.link(file, f"{folder}/{frame:06d}{file.name[6:]}")
    times = {frame: frame / take.rig.fps for frame in range(frames)}
    for camera in take.rig.cameras:
        write_timestamps(path / camera.name / "timestamps.csv", times)
    shutil.copy(clip / "rig.json", path)


class Inputs:
    def __init__(self, folder):
        self.folder = folder

    @kept
    def clip(self, path):
        """Rig v1 at full size, with every sensor."""
        motion = "--action", "tennis", "--frames", CLIP_FRAMES, "--in-step"
        phspd("simulate", *motion, "--seed", SEED, "--out", path)

    @kept
    def take(self, path, frames):
        lengthen(self.clip(), path, frames)

    @kept
    def takes(self, path, count):
        for number in range(count):
            copy = shutil.copytree(self.take(3), path / f"take{number}", copy_function=os.link)
            write_metadata(copy / "take.json", {"subject": f"s{number % 2}"})

    @kept
    def clip_labels(self, path):
        phspd("annotate", self.clip(), "--pictures", 0, "--out", path)

    @kept
    def labels(self, path, frames):
        source = shutil.copytree(self.clip_labels(), path)
        frame, rows = np.arange(frames), there_and_back(frames, CLIP_FRAMES)
        write_labels(path, replace(read_labels(source).select(rows), frame=frame, time=frame / 15))
        table = read_table(source / "quality.csv", ["frame"])
        cells = ((table[row].cells | {"frame": n}).values() for n, row in enumerate(rows))
        write_table(path / "quality.csv", list(table[0].cells), map(list, cells))
        record = json.loads((source / "annotation.json").read_text())
        take = self.take(frames)
        record |= {"take": str(take), "name": take.name}
        (path / "annotation.json").write_text(json.dumps(record))

    @kept
    def labels_folders(self, path, count):
        for number in range(count):
            shutil.copytree(self.labels(1300), path / f"take{number}", copy_function=os.link)

    @kept
    def smpl(self, path):
        """A stand-in for SMPL, so that exports have to refit."""
        with np.load(OPEN_BODY_PATH) as model:
            shrunk = dict(model) | {"v_template": 0.97 * model["v_template"]}
        write_arrays(path / "neutral.npz", shrunk)

    @kept
    def board_clip(self, path):
        phspd("simulate", "--board", BOARD, "--frames", BOARD_FRAMES, "--seed", SEED, "--out", path)

    @kept
    def board_take(self, path, frames):
        lengthen(self.board_clip(), path, frames)

    @kept
    def rig(self, path, copies):
        rig = read_rig(self.clip())
        cameras = [
            replace(camera, name=f"{camera.name}{n}", device=f"{camera.device}{n}")
            for n in range(copies)
            for camera in rig.cameras
        ]
        write_rig(path / "rig.json", replace(rig, cameras=tuple(cameras)))

    @kept
    def config(self, path):
        settings = f"{{ host = 'here', driver = 'simulated', take = '{self.clip()}' }}"
        devices = [f"{name} = {settings}" for name in read_rig(self.clip()).devices]
        lines = ["[hosts]", "here = { on_master = true }", "[devices]", *devices]
        path.write_text("\n".join(lines))

    @kept
    def mosaic(self, path, down, across):
        mosaic = read_image(self.clip() / "polar" / "000000.png")
        write_image(path / "mosaic.png", np.tile(mosaic, (down, across)))

    @kept
    def tiny(self, path):
        phspd("synthesize", "--size", "tiny", "--seed", SEED, "--out", path)

    @kept
    def dataset(self, path, copies):
        manifest, packs = read_manifest(self.tiny()), []
        for pack in manifest.takes:
            source = self.tiny() / layout.TAKES_FOLDER / pack.folder
            rows = pq.read_table(source / layout.INDEX_FILE)
            for number in range(copies):
                info = msgspec.structs.replace(pack.info, name=f"{pack.info.name}_{number}")
                folder = path / layout.TAKES_FOLDER / info.name
                folder.mkdir(parents=True)
                files = {n: file for n, file in pack.files.items() if n != layout.INDEX_FILE}
                for name in files:
                    os.link(source / name, folder / name)
                names = pa.array([info.name] * len(rows))
                pq.write_table(rows.set_column(0, rows.field(0), names), folder / layout.INDEX_FILE)
                packs.append(
                    msgspec.structs.replace(pack, info=info, folder=info.name, files=files)
                )
                (folder / layout.PACK_FILE).write_bytes(record_bytes(packs[-1]))
        finish_dataset(path, packs, manifest.about, manifest.settings)

    @kept
    def run(self, path):
        phspd("train", "constant", self.tiny(), "--out", path)

    @kept
    def submission(self, path, copies):
        phspd("predict", self.run(), self.dataset(copies), "--out", path)

    @kept
    def result(self, path):
        phspd("score", self.dataset(1), self.submission(1), "--out", path / "result.json")

    @kept
    def results(self, path, count):
        result = json.loads((self.result() / "result.json").read_text())
        path.mkdir()
        for number in range(count):
            (path / f"{number}.json").write_text(json.dumps(result | {"method": f"m{number}"}))
