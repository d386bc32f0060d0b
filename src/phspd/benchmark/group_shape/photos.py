"""Photographs of a person, with the masks and keypoint files that lie beside them."""

import re
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from phspd.benchmark.group_shape.detector import detect_person
from phspd.benchmark.group_shape.occlusion import lie_on
from phspd.benchmark.group_shape.proxy import Picture, found_keypoints, make_picture
from phspd.benchmark.image_prediction import observe_image
from phspd.benchmark.mask_files import read_person_mask
from phspd.benchmark.method import Method, Observation
from phspd.errors import PhspdError
from phspd.files import require_exists
from phspd.geometry.camera import Camera, nominal_intrinsics
from phspd.storage.frame_files import files_with_suffix, visible_names
from phspd.storage.images import IMAGE_SUFFIXES, read_image
from phspd.storage.openpose import detect_layout, read_openpose
from phspd.text import folded

_LONGEST_SIDE = 1024
_MASK_STEM = re.compile(r"(.+)[._ -]mask", re.IGNORECASE)
_KEYPOINTS_STEM = re.compile(r"(.+?)(?:[._ -]keypoints)?", re.IGNORECASE)
_FEWEST_KEYPOINTS = 2


def list_photos(paths: Sequence[Path]) -> list[Path]:
    """The images among files and in folders, without their masks."""
    files = []
    for path in paths:
        require_exists(path)
        if not path.is_dir() and path.suffix.lower() not in (*IMAGE_SUFFIXES, ".json"):
            raise PhspdError(f"{path} is not an image. Save it as {', '.join(IMAGE_SUFFIXES)}.")
        files += [path / name for name in sorted(visible_names(path))] if path.is_dir() else [path]
    images = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
    if not (photos := [file for file in images if not _MASK_STEM.fullmatch(file.stem)]):
        raise PhspdError(
            f"There is no photograph in {', '.join(map(str, paths))}. Give "
            f"{', '.join(IMAGE_SUFFIXES)} files, a folder of them, or a take."
        )
    return photos


def read_photo(method: Method, path: Path) -> Observation:
    """What the method needs and no file gives comes from the colour detector."""
    mask_file = _beside(path, _MASK_STEM, IMAGE_SUFFIXES)
    keypoints_file = _beside(path, _KEYPOINTS_STEM, (".json",))
    needs_keypoints = "joints2d" in method.given
    if method.view == "polarization" and not needs_keypoints:
        return observe_image(method, [path], mask=mask_file)

    image = read_image(path, upright=True)
    mask = None if mask_file is None else read_person_mask(mask_file, image.shape[:2])
    people = None if keypoints_file is None else _read_people(keypoints_file)
    if mask is None or (people is None and needs_keypoints):
        detected = _detect(path, image)
        mask = detected[0] if mask is None else mask
        people = detected[1][None] if people is None else people
    if people is None:
        return _shrunk(image, mask, np.full((17, 2), np.nan))
    counts = lie_on(mask, people).sum(axis=1)
    fewest = np.maximum(np.isfinite(people[..., 0]).sum(axis=1) / 3, _FEWEST_KEYPOINTS)
    if not (counts >= fewest).any():
        raise PhspdError(
            f"For {path}, nobody's keypoints lie on the mask. Check that both were made from this "
            "image at its full size, and that the mask is white on the person."
        )
    return _shrunk(image, mask, people[(counts * (counts >= fewest)).argmax()])


def _detect(path: Path, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    remedy = f"Put {path.stem}_mask.png and {path.stem}_keypoints.json beside it"
    try:
        detected = detect_person(image)
    except PhspdError as error:
        raise PhspdError(f"{path} needs a detector. {remedy}, or install one. {error}") from error
    if detected is None:
        raise PhspdError(f"No person was found in {path}. {remedy}, or leave it out.")
    return detected


def _beside(photo: Path, stem: re.Pattern[str], suffixes: Sequence[str]) -> Path | None:
    found = [
        file
        for file in map(photo.with_name, sorted(visible_names(photo.parent)))
        if file.suffix.lower() in suffixes
        and (match := stem.fullmatch(file.stem))
        and folded(match[1]) in (folded(photo.stem), folded(photo.name))
    ]
    if len(found) > 1:
        raise PhspdError(f"Both {found[0]} and {found[1].name} go with {photo.name}. Keep one.")
    return next(iter(found), None)


def _read_people(path: Path) -> np.ndarray:
    """One picture may show too little to tell OpenPose's layouts apart, so its neighbours help."""
    layout = detect_layout(files_with_suffix(path.parent, ".json"))
    return found_keypoints(read_openpose(path, layout))


def _shrunk(image: np.ndarray, mask: np.ndarray, keypoints: np.ndarray) -> Picture:
    """A phone's picture has many more pixels than any network takes."""
    if (scale := _LONGEST_SIDE / max(mask.shape)) < 1:
        image, shares = (
            cv2.resize(each, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            for each in (image, mask * np.uint8(255))
        )
        mask, keypoints = shares > 127, (keypoints + 0.5) * scale - 0.5
    height, width = mask.shape
    camera = Camera("photo", "color", "photo", width, height, nominal_intrinsics(width, height))
    return make_picture(camera, image, mask, keypoints)
