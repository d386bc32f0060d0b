"""Posing the body against the smplx package, and what the body's other parts cost.

python perf/body.py
"""

import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import smplx
import torch
from smplx.utils import Struct

from phspd.body.girths import measure_body
from phspd.body.landmarks import keypoint_landmarks
from phspd.body.loading import OPEN_BODY_PATH, load_body
from phspd.body.surface import sample_surface
from phspd.simulation.person import make_person


def best_ms(function):
    return 1000 * min(timeit.repeat(function, number=1, repeat=9))


def compare(name, arrays, folder):
    np.savez(folder / "model.npz", **arrays)
    body = load_body(folder / "model.npz")
    no_landmarks = dict.fromkeys(smplx.vertex_ids.vertex_ids["smplh"], 0)
    peer = smplx.SMPL("", data_struct=Struct(**arrays), vertex_ids=no_landmarks)
    for frames in (1, 128):
        betas, pose, transl = (
            torch.randn(10),
            0.5 * torch.randn(frames, 24, 3),
            torch.ones(frames, 3),
        )
        ours = partial(body, betas, pose, transl)
        theirs = partial(peer, betas.expand(frames, 10), pose[:, 1:].flatten(1), pose[:, 0], transl)
        gap = (ours().vertices - theirs().vertices).norm(dim=-1).max()
        ours_ms, theirs_ms = best_ms(ours), best_ms(theirs)
        print(
            f"| {name} | {frames} | {ours_ms:.1f} | {theirs_ms:.1f} | {theirs_ms / ours_ms:.1f} "
            f"| {gap:.0e} |"
        )


@torch.no_grad()
def main():
    torch.manual_seed(0)
    arrays = dict(np.load(OPEN_BODY_PATH))
    correctives = np.random.default_rng(0).normal(0, 0.001, (len(arrays["weights"]), 3, 207))
    print("| Body | Frames | phspd, ms | smplx, ms | Ratio | Largest difference, m |")
    with tempfile.TemporaryDirectory() as folder:
        compare("open", arrays | {"posedirs": 0 * correctives}, Path(folder))
        compare("with pose correctives", arrays | {"posedirs": correctives}, Path(folder))

    body, frame = load_body(), (np.full((1, 24, 3), 0.2), np.zeros((1, 3)), np.zeros(1))
    steps = {
        "load a body": partial(load_body, OPEN_BODY_PATH),
        "4,000 surface samples": partial(sample_surface, body, 4000),
        "landmarks": partial(keypoint_landmarks, body),
        "girths": partial(measure_body, body, np.zeros(10)),
    }
    for detail in range(3):
        steps[f"make a person, detail {detail}"] = partial(make_person, 0, detail=detail)
        steps[f"pose one, detail {detail}"] = partial(make_person(0, detail=detail).pose, *frame)
    for name, step in steps.items():
        print(f"| {name} | {best_ms(step):.1f} ms |")


if __name__ == "__main__":
    main()
