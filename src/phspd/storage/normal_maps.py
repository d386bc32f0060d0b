"""A folder of normal maps, with their confidences, masks, boxes and point clouds."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from phspd.errors import PhspdError, UnreadableFrameError
from phspd.files import read_json, read_versioned_json, write_bytes, write_json
from phspd.geometry.mesh import unit
from phspd.storage.images import read_image, write_image
from phspd.storage.ply import read_ply_points, write_ply
from phspd.storage.tables import write_table

NORMALS_FILE = "normals.json"
NORMALS_VERSION = 1
FOLDERS = ("normals", "confidence", "masks", "points", "records")

Box = tuple[int, int, int, int]
"""Left, top, width and height in pixels."""


@dataclass(frozen=True, eq=False)
class FrameNormals:
    frame: int
    camera: str
    """The target, whose size and axes the normals have."""
    normals: np.ndarray
    """(H, W, 3) float32 outward unit vectors; zero is no data."""
    confidence: np.ndarray
    """(H, W) float32 from 0 to 1; zero exactly where there is no data."""
    masks: dict[str, np.ndarray]
    """By camera, (H, W) bool: where it sees the person."""
    points: np.ndarray
    """(N, 3) float32 in the world: all depth views of this frame, at the target's instant."""
    problems: tuple[str, ...] = ()
    """One message for each damaged depth image that was left out."""

    @cached_property
    def boxes(self) -> dict[str, Box]:
        """Around each mask that is not empty."""
        return {name: box for name, mask in self.masks.items() if (box := bounding_box(mask))[2]}

    @property
    def coverage(self) -> float:
        """The share of the target's mask that has a normal."""
        window = box_slices(self.boxes.get(self.camera, (0, 0, 0, 0)))
        mask = self.masks[self.camera][window]
        return float(self.confidence[window][mask].astype(bool).sum() / max(mask.sum(), 1))


def encode_normals(normals: np.ndarray) -> np.ndarray:
    """(H, W, 3) to 16-bit RGB, (n + 1) / 2, with zero for no data."""
    known = (normals[..., 0] != 0) | (normals[..., 1] != 0) | (normals[..., 2] != 0)
    window = box_slices(bounding_box(known))
    encoded = np.zeros(normals.shape, np.uint16)
    encoded[window] = (normals[window].clip(-1, 1) * 32767.5 + 32768) * known[window][..., None]
    return encoded


def read_normal_map(path: Path) -> np.ndarray:
    """(H, W, 3) float32 unit normals, zero for no data."""
    encoded = read_image(path)
    if encoded.dtype != np.uint16 or encoded.ndim != 3:
        raise UnreadableFrameError(
            f"{path} is not a 16-bit RGB normal map. Image editors save 8 bits: use the original."
        )
    return decode_normals(encoded)


def decode_normals(encoded: np.ndarray) -> np.ndarray:
    known = (encoded[..., 0] | encoded[..., 1] | encoded[..., 2]) != 0
    normals = np.zeros(encoded.shape, np.float32)
    normals[known] = unit(encoded[known] / np.float32(32767.5) - 1)
    return normals


class NormalsFolder:
    """What `phspd normals` writes. A frame's record is written last, and marks it as complete."""

    def __init__(self, path: Path):
        self.path = path

    def description(self) -> dict[str, Any] | None:
        """The content of normals.json, or None for a folder that has none yet."""
        file = self.path / NORMALS_FILE
        return read_versioned_json(file, NORMALS_VERSION) if file.exists() else None

    def describe(self, description: dict[str, Any]) -> None:
        write_json(self.path / NORMALS_FILE, {"version": NORMALS_VERSION, **description})

    def write(self, result: FrameNormals, inputs: str) -> None:
        """`inputs` is a hash of what the frame was made from."""
        frame = result.frame
        self._record_file(frame).unlink(missing_ok=True)
        write_image(self.normal_map_file(frame), encode_normals(result.normals))
        write_image(
            self._file("confidence", frame), cv2.convertScaleAbs(result.confidence, alpha=255)
        )
        for camera, mask in result.masks.items():
            # One bit a pixel halves the time, and OpenCV still reads it as 0 and 255.
            _, encoded = cv2.imencode(".png", mask.view(np.uint8), [cv2.IMWRITE_PNG_BILEVEL, 1])
            write_bytes(self._file(f"masks/{camera}", frame), encoded.tobytes())
        write_ply(self._file("points", frame, ".ply"), result.points)
        record = {"inputs": inputs, "reason": "", "coverage": round(result.coverage, 4)}
        write_json(
            self._record_file(frame), record | {"boxes": result.boxes, "problems": result.problems}
        )

    def write_skipped(self, frame: int, reason: str) -> None:
        """Results of an earlier run are removed: they came from a label that no longer holds."""
        write_json(self._record_file(frame), {"reason": reason})
        masks = [f"masks/{camera}" for camera in self._cameras]
        for folder in ("normals", "confidence", *masks):
            self._file(folder, frame).unlink(missing_ok=True)
        self._file("points", frame, ".ply").unlink(missing_ok=True)

    def is_complete(self, frame: int, inputs: str) -> bool:
        folders = ("normals", "confidence", *(f"masks/{camera}" for camera in self._cameras))
        files = [self._file("points", frame, ".ply"), *(self._file(f, frame) for f in folders)]
        record = self.record(frame)
        # A frame that lacked a damaged image is made again, in case the image has been restored.
        current = record.get("inputs") == inputs and not record.get("problems")
        return current and all(map(Path.exists, files))

    def record(self, frame: int) -> dict[str, Any]:
        """`reason` (empty unless skipped), `coverage` and `boxes`; nothing for a frame not done."""
        try:
            record = read_json(self._record_file(frame))
        except PhspdError:
            return {}
        return record if isinstance(record, dict) else {}

    def recorded_frames(self) -> list[int]:
        names = (file.stem for file in (self.path / "records").glob("*.json"))
        return sorted(int(name) for name in names if re.fullmatch("[0-9]+", name))

    def write_tables(self) -> None:
        """Gather every record into normals.csv and boxes.csv."""
        records = {f: record for f in self.recorded_frames() if (record := self.record(f))}
        frames = ((f, r.get("coverage", ""), r.get("reason", "")) for f, r in records.items())
        write_table(self.path / "normals.csv", ("frame", "coverage", "skipped"), frames)
        boxes = (
            (f, name, *box) for f, r in records.items() for name, box in r.get("boxes", {}).items()
        )
        write_table(
            self.path / "boxes.csv", ("frame", "camera", "x", "y", "width", "height"), boxes
        )

    def normal_map_file(self, frame: int) -> Path:
        return self._file("normals", frame)

    def read(self, frame: int) -> FrameNormals:
        if not self.record(frame).get("inputs"):
            raise UnreadableFrameError(
                f"{self.path} has no normals for frame {frame}. See normals.csv, or run "
                "`phspd normals` on that frame."
            )
        return FrameNormals(
            frame,
            self._cameras[0],
            read_normal_map(self.normal_map_file(frame)),
            read_image(self._file("confidence", frame)) / np.float32(255),
            {c: read_image(self._file(f"masks/{c}", frame)) > 0 for c in self._cameras},
            read_ply_points(self._file("points", frame, ".ply")),
        )

    @cached_property
    def _cameras(self) -> list[str]:
        """Those with masks, starting with the target."""
        if not (cameras := (self.description() or {}).get("cameras")):
            raise PhspdError(
                f"{self.path} has no {NORMALS_FILE}. Give the folder of `phspd normals`."
            )
        return cameras

    def _record_file(self, frame: int) -> Path:
        return self._file("records", frame, ".json")

    def _file(self, folder: str, frame: int, suffix: str = ".png") -> Path:
        return self.path / folder / f"{frame:06d}{suffix}"


def bounding_box(mask: np.ndarray) -> Box:
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    return left, top, width, height


def box_slices(box: Box) -> tuple[slice, slice]:
    left, top, width, height = box
    return slice(top, top + height), slice(left, left + width)
