"""Learn how clothes and hair usually stand off the body, from the studio's outfits.

    python scripts/bake_wardrobe.py

The solver reads the result as a prior: a mean layer, how it changes with the betas, and its main
ways of varying. The layer starts at the body's own surface, so it takes in uneven flesh too.
"""

import numpy as np
import torch

from phspd.body.loading import load_body
from phspd.fitting.garments import WARDROBE_PATH
from phspd.geometry.mesh import vertex_areas, vertex_normals
from phspd.simulation.person import make_person

PEOPLE, COMPONENTS = 2400, 64
FIRST_SEED = 7_000_000
"""Far from the seeds of the takes on which accuracy is measured."""
RIDGE = 100
WIDENING = 1.4
"""Posed cloth varies more than it does at rest."""


def dressed_people() -> tuple[np.ndarray, np.ndarray]:
    """Betas and (V, 3) offsets from body to cloth. A skirt is no layer, so it is left out."""
    betas, offsets = [], []
    for seed in range(FIRST_SEED, FIRST_SEED + PEOPLE):
        person = make_person(seed, detail=0)
        if person.outfit.skirt_y is None:
            clothed = person.pose(np.zeros((1, 24, 3)), np.zeros((1, 3)), np.zeros(1)).clothed[0]
            betas.append(person.betas)
            offsets.append(clothed - load_body().mesh.shaped(torch.tensor(person.betas)).numpy())
    return np.array(betas), np.array(offsets)


def main() -> None:
    template, faces = load_body().mesh.template.numpy(), load_body().faces.numpy()
    betas, offsets = dressed_people()
    usual = offsets.mean(0)
    outward = vertex_normals(template + usual, faces)
    layers, centred = ((offsets - usual) * outward).sum(2), betas - betas.mean(0)
    normal = centred.T @ centred + RIDGE * np.eye(betas.shape[1])
    by_beta = np.linalg.solve(normal, centred.T @ layers).T
    rest = layers - centred @ by_beta.T
    people, _, _ = np.linalg.svd(rest * np.sqrt(vertex_areas(template, faces)), full_matrices=False)
    arrays = {
        "mean": usual - (by_beta @ betas.mean(0))[:, None] * outward,
        "by_beta": by_beta,
        "components": WIDENING * rest.T @ people[:, :COMPONENTS] / np.sqrt(len(betas)),
    }
    np.savez_compressed(WARDROBE_PATH, **{k: values.astype("f2") for k, values in arrays.items()})


if __name__ == "__main__":
    main()
