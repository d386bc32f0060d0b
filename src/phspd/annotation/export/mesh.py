"""Every labelled frame's mesh, in the rig's world, row for row with labels.npz."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from phspd.annotation.export.clip import Clip
from phspd.annotation.export.source import Source, batches
from phspd.storage.arrays import Batches, write_arrays


def write(source: Source, out: Path) -> None:
    labels, clip = source.labels, Clip.of(source.body, source.labels)
    layers = ("vertices",) if labels.clothing is None else ("vertices", "clothed")
    shape = (len(labels), len(source.body.mesh.template), 3)
    with source.progress(len(layers) * len(labels)) as advance:

        def meshes(layer: str) -> Iterator[np.ndarray]:
            for rows in batches(len(labels)):
                vertices = clip.vertices(rows, clothed=layer == "clothed")
                yield vertices
                advance(len(vertices))

        per_frame = {"frame": labels.frame, "time": labels.time, "accepted": labels.accepted}
        surfaces = {layer: Batches(shape, meshes(layer)) for layer in layers}
        write_arrays(out, per_frame | {"faces": source.body.faces.int().numpy()} | surfaces)
    if rejected := int((~labels.accepted).sum()):
        source.notes.append(f"{rejected} of {len(labels)} frames are rejected: see `accepted`.")
