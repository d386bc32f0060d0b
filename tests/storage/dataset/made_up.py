"""Small random frames with every kind of content."""

import numpy as np

from phspd.geometry.camera import Camera
from phspd.storage.dataset.finishing import finish_dataset
from phspd.storage.dataset.frames import Frame, Label, View
from phspd.storage.dataset.layout import writing_dataset
from phspd.storage.dataset.records import About, TakeInfo
from phspd.storage.dataset.writer import TakeWriter
from phspd.storage.events import make_events

WIDTH, HEIGHT = 16, 12


def made_up_frame(frame, betas=10):
    rng = np.random.default_rng(frame)
    K = np.array([[20.0 + frame, 0, 7.5], [0, 21, 5.5], [0, 0, 1]])
    beside = np.eye(4)
    beside[0, 3] = 0.25
    polar = Camera("polar", "polarization", "polar", WIDTH, HEIGHT, K, np.array([0.1, 0, 0, 0, 0]))
    color = Camera("k_color", "color", "k", WIDTH, HEIGHT, K, T_camera_world=beside)
    mask = np.zeros((HEIGHT, WIDTH), bool)
    mask[2:9, 3:8] = rng.random((7, 5)) > 0.2
    normals = rng.normal(size=(HEIGHT, WIDTH, 3))
    normals *= mask[..., None] / np.linalg.norm(normals, axis=-1, keepdims=True)
    mosaic = rng.integers(0, 65536, (2 * HEIGHT, 2 * WIDTH), np.uint16)
    views = [
        View(polar, mosaic, mask, normals.astype(np.float32), mask * 0.6),
        View(color, rng.integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8), mask[::-1]),
    ]
    shapes = (betas, (24, 3), 3, (24, 3))
    label = Label(*(rng.normal(size=shape).astype(np.float32) for shape in shapes))
    arrays = {
        "points": rng.normal(size=(5, 3)).astype(np.float32),
        "events": make_events(np.arange(3) + frame, [1, 2, 3], [4, 5, 6], [True, False, True]),
    }
    return Frame(frame, frame / 15, views, label, arrays)


def write_dataset(path, takes, about=None):
    """`takes` maps each `TakeInfo`'s name and subject to its frames."""
    with writing_dataset(path, "synthesize"):
        packs = []
        for (name, subject), frames in takes.items():
            info = TakeInfo(name, subject, "v1", "slow", body_model="b:0", raw_frames=9)
            with TakeWriter(path, info, {"up": [0, -1, 0], "floor_height": -1.5}) as writer:
                for frame in frames:
                    writer.add(frame)
            packs.append(writer.pack)
        return finish_dataset(path, packs, about or About(), {"seed": 0})
