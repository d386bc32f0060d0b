"""DeepSfP's polarization images of objects (Ba et al., ECCV 2020)."""

from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from phspd.benchmark.external.sources import listing_digest, read_mat, validation_subjects
from phspd.benchmark.packing import pack_dataset
from phspd.errors import PhspdError
from phspd.files import read_text
from phspd.geometry.camera import Camera
from phspd.geometry.mesh import unit
from phspd.storage.dataset.frames import Frame, View
from phspd.storage.dataset.records import About, Manifest, Pack, TakeInfo
from phspd.storage.dataset.writer import TakeWriter

FOLDER = "SurfaceNormals"
FOCAL_PX = 20_000.0
"""No lens is published, and the set's physics is orthographic, so a very long one stands in."""
ABOUT = About(
    name="DeepSfP",
    description="Polarization images of objects, with normals from a 3D scanner.",
    creator="Ba et al., Deep Shape from Polarization, ECCV 2020",
    license="Its authors' terms",
    labels="The normals are those that its authors published.",
)


class _Image(NamedTuple):
    file: Path
    info: TakeInfo


def import_deepsfp(
    source: Path, out: Path, workers: int | None = None, show_progress: bool = False
) -> Manifest:
    """Each image becomes a take, its object the subject and its lighting the group."""
    root = (source / FOLDER if (source / FOLDER).is_dir() else source).absolute()
    train, test = (_listed(root, f"{part}_list.csv") for part in ("train", "test"))
    if both := sorted(set(train) & set(test)):
        raise PhspdError(f"{root} lists {both[0]} for both training and testing. Remove one.")
    held_out = validation_subjects(set(map(_object, train)) - set(map(_object, test)))
    parts = {name: "validation" if _object(name) in held_out else "train" for name in train}
    images = {}
    for name, part in (parts | dict.fromkeys(test, "test")).items():
        take, lighting = str(name.with_suffix("")), name.parent.name
        info = TakeInfo(take, _object(name), "deepsfp", lighting, details={"part": part})
        images[take] = _Image(root / "objects" / name, info)
    files = listing_digest(root, (image.file for image in images.values()))
    settings = {"files": files, "test": sorted(map(str, test))}
    origin = "dataset import-deepsfp"
    return pack_dataset(out, origin, _pack, images, ABOUT, settings, workers, show_progress)


def _listed(root: Path, name: str) -> list[PurePosixPath]:
    if not (root / name).is_file():
        raise PhspdError(f"{root} has no {name}. Give the folder that holds DeepSfP's {FOLDER}.")
    lines = (line.strip(' \t",;') for line in read_text(root / name).splitlines())
    names = [PurePosixPath(line.replace("\\", "/")) for line in lines if line]
    for listed in names:
        inside = not listed.is_absolute() and ".." not in listed.parts
        if not inside or not (root / "objects" / listed).is_file():
            raise PhspdError(
                f"{root / name} lists '{listed}', which is not in {root / 'objects'}. "
                "Unpack the whole download."
            )
    return names


def _object(name: PurePosixPath) -> str:
    """Without the side that it is seen from."""
    return name.stem.rpartition("_")[0] or name.stem


def _pack(dataset: Path, image: _Image) -> Pack:
    channels, mask, normals = read_mat(image.file, ("images", "mask", "normals_gt"))
    shapes = (*mask.shape, 4), (*mask.shape, 3)
    if (channels.shape, normals.shape) != shapes or mask.shape[1] < mask.shape[0]:
        raise PhspdError(f"{image.file} does not have DeepSfP's shapes. Download it again.")
    # Its protocol scores the middle square: columns 100 to 1123.
    side = len(mask)
    square = np.s_[:, (mask.shape[1] - side) // 2 : (mask.shape[1] + side) // 2]
    channels, mask = np.nan_to_num(channels[square]), mask[square] > 0
    counts = (channels.clip(0) * (65535 / max(channels.max(), 1.0))).round().astype(np.uint16)
    # Its y is up and its z toward the camera.
    outward = unit(np.nan_to_num(normals[square]) * [1, -1, -1]) * mask[..., None]
    K = np.array([[FOCAL_PX, 0, (side - 1) / 2], [0, FOCAL_PX, (side - 1) / 2], [0, 0, 1]])
    camera = Camera("polar", "polarization", "polar", side, side, K)
    with TakeWriter(dataset, image.info) as writer:
        writer.add(Frame(0, 0.0, [View(camera, counts.transpose(2, 0, 1), mask, outward)]))
    return writer.pack
