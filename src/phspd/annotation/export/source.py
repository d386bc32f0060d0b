"""What the formats draw on: the labels, their body and, only when asked, their take."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from phspd.annotation.export.clip import Clip, interpolate, upright_transform
from phspd.annotation.export.formats import ExportOptions
from phspd.body.loading import body_for_labels
from phspd.errors import PhspdError
from phspd.geometry.camera import Camera
from phspd.geometry.rig import Rig
from phspd.progress import progress
from phspd.storage.annotation_record import ANNOTATION_FILE, read_annotation_record
from phspd.storage.dataset.layout import PACK_FILE
from phspd.storage.decisions import read_reviewed_labels
from phspd.storage.finding import is_folder_take
from phspd.storage.labels import labels_file
from phspd.storage.opening import open_take
from phspd.storage.rig_file import RIG_FILE, read_rig
from phspd.storage.summary import describe_ranges, frame_ranges
from phspd.storage.tables import write_table
from phspd.storage.take import Take

MAX_ROWS = 1_000_000
FRAMES_PER_BATCH = 64


class Source:
    def __init__(self, path: Path, options: ExportOptions):
        self.path, self.options = labels_file(path), options
        self.notes: list[str] = []
        self.whole_take = read_reviewed_labels(self.path)
        self.labels = self.whole_take
        if (wanted := options.frames) is not None:
            frame = self.labels.frame
            self.labels = self.labels.select((frame >= wanted.start) & (frame < wanted.stop))
        if not len(self.labels):
            has = describe_ranges(frame_ranges(self.whole_take.frame)) or "none"
            raise PhspdError(f"{self.path} has no frame to export. Its frames are: {has}.")
        self._record = read_annotation_record(self.path.parent)
        self.body_file = options.body or self._recorded_path("body", "--body FILE")
        self.body = body_for_labels(self.labels.body_model, self.body_file)
        if len(self.labels.betas) > self.body.num_betas or (
            self.labels.clothing is not None
            and len(self.labels.clothing) != len(self.body.mesh.template)
        ):
            raise PhspdError(f"{self.path} has a shape that does not fit its body. Annotate again.")

    @cached_property
    def accepted(self) -> Clip:
        """The accepted frames, in the rig's world."""
        if not self.labels.accepted.any():
            raise PhspdError(
                f"Every frame to export from {self.path} is rejected. See why in quality.csv."
            )
        return Clip.of(self.body, self.labels.select(self.labels.accepted))

    @cached_property
    def rows(self) -> np.ndarray:
        """Evenly spaced frame numbers from the first label to the last, for fixed-rate formats."""
        frame = self.labels.frame
        if (frame[-1] - frame[0]) // self._step >= MAX_ROWS:
            raise PhspdError(
                f"{self.path} spans over {MAX_ROWS} frames. Choose some with --frames."
            )
        return np.arange(frame[0], frame[-1] + 1, self._step)

    @cached_property
    def rate(self) -> float:
        """Rows a second: the mean, where the frame rate varied."""
        timed = self.whole_take.select(np.isfinite(self.whole_take.time))
        if len(timed) < 2 or timed.time[-1] <= timed.time[0]:
            return Rig.fps / self._step
        return float(f"{np.ptp(timed.frame) / np.ptp(timed.time) / self._step:.5g}")

    @cached_property
    def take(self) -> Take:
        rig_file = self._rig_file
        path = self.options.take or self._recorded_path("take", "--from TAKE")
        if path is None and not is_folder_take(self.path.parent):
            raise PhspdError(
                f"This format needs the take's images, and no {ANNOTATION_FILE} beside {self.path} "
                "says where they are. Give the take with --from TAKE."
            )
        name = self.options.take_name or self._record.get("name")
        take = open_take(path or self.path.parent, name, rig_file)
        take.require_calibration()
        return take

    @cached_property
    def rig(self) -> Rig:
        """The rig as the labels used it, which needs no take."""
        return self.take.rig if self._rig_file is None else read_rig(self._rig_file)

    def seconds(self) -> np.ndarray:
        """Each row's time since the first: as recorded, and at the mean rate beyond the ends."""
        rows, known = np.arange(len(self.rows)), np.searchsorted(self.rows, self.accepted.frame)
        beyond = rows - rows.clip(known[0], known[-1])
        times = np.interp(rows, known, self.accepted.time) + beyond / self.rate
        return times - times[0] if (np.diff(times) > 0).all() else rows / self.rate

    def upright(self, up_axis: Literal["y", "z"]) -> np.ndarray:
        """`T_upright_world`. It is judged from the whole take, so that its parts line up."""
        if self.labels.up is None:
            self.notes.append("No floor was seen, so up and the floor are judged from the body.")
        return upright_transform(self.whole_take, self.body, up_axis)

    def as_seen_by(self, camera: Camera, frames: np.ndarray) -> Clip:
        """The accepted motion at the instants when this camera exposed `frames`."""
        clip = self.accepted
        return interpolate(clip, self.exposure_times(camera, frames, clip), clip.time, frames)

    def exposure_times(self, camera: Camera, frames: np.ndarray, clip: Clip) -> np.ndarray:
        """As recorded; failing that, the times of `clip` less the camera's lag."""
        take = self.take
        if take.timestamps(camera):
            return take.view_times(camera, frames)
        depth = take.rig.sibling(camera, "depth") or camera
        lag = self._record.get("lags_s", {}).get(depth.name, take.assumed_lag(camera))
        return np.interp(frames, clip.frame, clip.time) - lag

    def note_gaps(self, treatment: str, table: Path | None = None) -> None:
        """Say what became of the rows with no accepted label, and list every row in `table`."""
        status = np.full(len(self.rows), "unlabelled")
        labelled = np.searchsorted(self.rows, self.labels.frame)
        status[labelled] = np.where(self.labels.accepted, "accepted", "rejected")
        gaps = self.rows[status != "accepted"]
        if table is not None and len(gaps):
            listed = zip(range(len(status)), self.rows.tolist(), status.tolist(), strict=True)
            write_table(table, ("row", "frame", "status"), listed)
        elif table is not None:
            table.unlink(missing_ok=True)  # it would describe the export that this one replaced
        if len(gaps):
            self.notes.append(
                f"{len(gaps)} of {len(status)} frames are rejected or unlabelled "
                f"({describe_ranges(frame_ranges(gaps))}) and {treatment}."
                + (f" {table.name} lists them." if table else "")
            )

    def progress(self, total: int) -> AbstractContextManager[Callable[[int], None]]:
        return progress("Exporting", total, self.options.show_progress)

    @cached_property
    def _step(self) -> int:
        return int(np.gcd.reduce(np.diff(self.whole_take.frame))) or 1

    @property
    def _rig_file(self) -> Path | None:
        if self.path.with_name(PACK_FILE).exists():
            raise PhspdError(
                f"{self.path} is in one camera's axes, and this format needs the rig's. Export "
                "from the dataset with its work folder, or choose mesh, bvh, trc or glb."
            )
        beside = self.path.with_name(RIG_FILE)
        return self.options.rig or (beside if beside.is_file() else None)

    def _recorded_path(self, key: str, option: str) -> Path | None:
        if not (recorded := self._record.get(key)):
            return None
        path = self.path.parent / str(recorded)
        if not path.exists():
            raise PhspdError(
                f"The labels were made with the {key} {recorded}, which is no longer there. "
                f"Give its new place with {option}."
            )
        return path


def gaps_table(out: Path) -> Path:
    return out.with_name(f"{out.name}.frames.csv")


def batches(count: int) -> Iterator[slice]:
    """Slices of few enough frames that their meshes fit in the processor's cache."""
    return (slice(start, start + FRAMES_PER_BATCH) for start in range(0, count, FRAMES_PER_BATCH))
