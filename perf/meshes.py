"""One test frame as each method of Table V reconstructs it, from the front and the side.

python -m perf.meshes DATASET DIR PICTURE.png [ROW]      DIR is the --out of perf.tables
"""

import sys
from pathlib import Path

import torch

from perf.tables import ROWS, SURFACE
from phspd.benchmark.clothed.pictures import draw_comparison
from phspd.benchmark.clothed.truth import clothed_surface
from phspd.benchmark.predicting import observe
from phspd.benchmark.runs import open_run
from phspd.benchmark.splits import select_part
from phspd.benchmark.submission import Mesh
from phspd.benchmark.views import view_of
from phspd.files import read_json
from phspd.geometry.camera import transform_points
from phspd.storage.dataset.reader import Dataset
from phspd.storage.images import write_image


def main(dataset, out, picture, place="0"):
    frames, meshes = select_part(Dataset(Path(dataset)), "test"), {}
    sample, runs = frames[int(place)], Path(out) / "runs"
    for name, row in ROWS.items():
        if row.tasks != SURFACE or not (runs / name / "chosen.json").exists():
            continue
        run = (
            runs
            / (row.method if row.refine else name)
            / read_json(runs / name / "chosen.json")["run"]
        )
        method, _ = open_run(run, {"refine": row.refine} if row.refine else {})
        (found,) = method.predict([observe(sample, method.view, method.given)])
        body = method.run.body
        vertices, faces = found.mesh or (
            body(
                *(torch.tensor(v).float() for v in (found.betas, found.pose, found.transl))
            ).vertices.numpy(),
            body.faces.numpy(),
        )
        T = view_of(sample, method.view).camera.T_world_camera
        meshes[name] = Mesh(transform_points(T, vertices), faces)
    truth = clothed_surface(frames, sample, body)
    write_image(Path(picture), draw_comparison({"truth": truth} | meshes))


if __name__ == "__main__":
    main(*sys.argv[1:])
