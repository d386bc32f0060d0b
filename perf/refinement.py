"""Refinement: how much of the clothes' detail each form recovers, and its time.

python perf/refinement.py [PICTURE.png]
"""

import sys
import time
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from phspd.benchmark.close_up import close_up
from phspd.benchmark.clothed.depth import ENERGIES, Energy
from phspd.benchmark.clothed.pictures import draw_comparison
from phspd.benchmark.clothed.refinement import refine_mesh
from phspd.benchmark.submission import Mesh
from phspd.geometry.camera import Camera
from phspd.geometry.mesh import unit, vertex_normals
from phspd.geometry.raster import rasterise, render_depth
from phspd.simulation.person import make_person
from phspd.simulation.random_poses import random_poses
from phspd.storage.images import write_image

PIXELS = 512
DETAIL_M = 0.02
"""Detail is what a Gaussian of this sigma smooths away."""
LAYER_M = 0.08
"""Where the clothes are farther than this from the body, the pixel shows another part."""
SEEDS = range(100, 106)
FORMS = {
    "None": None,
    "`paper`": ENERGIES["paper"],
    "The paper's weights on rows": Energy(0.06**2, 0.55**2),
    "`detail`": ENERGIES["detail"],
}


def scene(seed, pixels=PIXELS, detail=2):
    """A camera, the naked body, the clothed one, and its true depth and normals."""
    person = make_person(seed, detail=detail)
    pose = random_poses(person.rest_joints, 1, np.random.default_rng(seed))
    posed = person.pose(pose, np.zeros((1, 3)), np.zeros(1))
    turn = Rotation.from_euler("x", 180, degrees=True)
    naked, clothed = (turn.apply(v[0]) + np.array([0, 0, 3]) for v in (posed.naked, posed.clothed))
    camera = close_up(Camera("", "color", "", 1, 1, np.eye(3)), clothed, pixels, room=1.1)
    raster = rasterise(camera, clothed, person.clothed_faces)
    normals = unit(raster.interpolate(vertex_normals(clothed, person.clothed_faces)))
    meshes = Mesh(naked, person.faces), Mesh(clothed, person.clothed_faces)
    return camera, *meshes, raster.depth, normals


def detail_error(camera, mesh, naked, truth):
    """RMS in mm, on the same pixels for every mesh: those where body and clothes show one part."""
    body = render_depth(camera, *naked)
    steep = ndimage.morphological_gradient(np.stack([body, truth]), (1, 3, 3)).max(axis=0) > 0.03
    scored = (body > 0) & (truth > 0) & (np.abs(body - truth) < LAYER_M) & ~steep
    error = (render_depth(camera, *mesh) - truth) * scored
    pieces, count = ndimage.label(scored)
    sigma, detail = DETAIL_M * camera.K[0, 0] / truth[scored].mean(), []
    for piece, box in enumerate(ndimage.find_objects(pieces, count), start=1):
        inside = pieces[box] == piece
        total, share = (ndimage.gaussian_filter(v * inside, sigma) for v in (error[box], 1.0))
        detail.append(error[box][inside] - total[inside] / share[inside])
    return 1000 * np.sqrt(np.mean(np.concatenate(detail) ** 2))


def spoiled(naked, normals, seed):
    """As a method might give them: the body 2 cm aside, and normals with smooth errors of 12°."""
    noise = ndimage.gaussian_filter(
        np.random.default_rng(seed).normal(size=normals.shape), (6, 6, 0)
    )
    noisy = unit(normals + 0.17 * noise / noise.std()) * normals.any(axis=2, keepdims=True)
    return Mesh(naked.vertices + np.array([0.02, 0.01, 0]), naked.faces), noisy


def main():
    rows = {name: [] for name in FORMS}
    for seed in SEEDS:
        camera, naked, clothed, truth, normals = scene(seed)
        meshes, (aside, noisy) = {"Truth": clothed}, spoiled(naked, normals, seed)
        for name, energy in FORMS.items():
            start = time.perf_counter(), time.process_time()
            mesh = refine_mesh(camera, naked, normals, energy) if energy else naked
            seconds = time.perf_counter() - start[0], time.process_time() - start[1]
            worse = refine_mesh(camera, aside, noisy, energy) if energy else aside
            errors = (
                detail_error(camera, mesh, naked, truth),
                detail_error(camera, worse, aside, truth),
            )
            rows[name].append([*errors, *seconds])
            meshes[name.strip("`")] = mesh
        if seed == SEEDS[0] and sys.argv[1:]:
            write_image(Path(sys.argv[1]), draw_comparison(meshes, 560, (0, 75)))
    print("| Refinement | Detail error, mm | Share of `paper` | Worst person ", end="")
    print("| With spoiled inputs, mm | Seconds | Processor seconds |")
    paper = np.array(rows["`paper`"])[:, 0]
    for name, values in rows.items():
        errors, others, wall, processor = np.array(values).T
        shares = errors.mean() / paper.mean(), (errors / paper).max()
        cells = errors.mean(), *shares, others.mean(), np.median(wall), np.median(processor)
        print(f"| {name} | {' | '.join(f'{cell:.2f}' for cell in cells)} |")


if __name__ == "__main__":
    main()
