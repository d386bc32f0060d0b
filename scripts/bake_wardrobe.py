"""Learn how clothes and hair usually stand off the body, from the studio's outfits.

    python scripts/bake_wardrobe.py

The solver reads the result as a prior: a mean layer and its main ways of varying.
"""

import numpy as np

from phspd.body.loading import load_body
from phspd.fitting.garments import WARDROBE_PATH
from phspd.geometry.mesh import vertex_areas, vertex_normals
from phspd.simulation.person import make_person

PEOPLE, COMPONENTS = 800, 48
FIRST_SEED = 7_000_000
"""Far from the seeds of the takes on which accuracy is measured."""


def layer_of(seed: int) -> np.ndarray:
    """(V,) metres from the skin to the cloth, along the skin's normals."""
    clothes_m = np.random.default_rng(seed).triangular(0.002, 0.008, 0.026)
    person = make_person(seed, clothes_m, detail=0)
    posed = person.pose(np.zeros((1, 24, 3)), np.zeros((1, 3)), np.zeros(1))
    naked, clothed = posed.naked[0], posed.clothed[0]
    return ((clothed - naked) * vertex_normals(naked, person.faces)).sum(1).clip(0)


def main() -> None:
    body = load_body()
    root_area = np.sqrt(vertex_areas(body.mesh.template.numpy(), body.faces.numpy()))
    layers = np.array([layer_of(FIRST_SEED + index) for index in range(PEOPLE)])
    mean = layers.mean(0)
    people, _, _ = np.linalg.svd((layers - mean) * root_area, full_matrices=False)
    components = (layers - mean).T @ people[:, :COMPONENTS] / np.sqrt(PEOPLE)
    np.savez_compressed(WARDROBE_PATH, mean=mean.astype("f2"), components=components.astype("f2"))


if __name__ == "__main__":
    main()
