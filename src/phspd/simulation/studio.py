"""The virtual studio: a rig's cameras on a scene, in memory or written as a take."""

import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from phspd.cores import usable_cores
from phspd.errors import PhspdError
from phspd.geometry.camera import Camera
from phspd.geometry.rig import Rig
from phspd.progress import progress
from phspd.simulation import virtual_cameras as virtual
from phspd.simulation.actor import LEAD_IN_S
from phspd.simulation.clocks import label_times, schedule
from phspd.simulation.detector import detect_people, hidden_keypoints
from phspd.simulation.events import EventCamera, render_count
from phspd.simulation.miscalibration import miscalibrate
from phspd.simulation.props import Prop
from phspd.simulation.rigs import RIG_NAMES, studio_rig, with_infrared
from phspd.simulation.scene import build_scene, chosen_action
from phspd.simulation.settings import DEFAULT_SECONDS, MAX_FRAMES, StudioSettings
from phspd.simulation.stage import find_stage
from phspd.simulation.truth import Truth, make_truth, write_truth
from phspd.storage.events import write_events
from phspd.storage.folder_take import EVENTS_FILE
from phspd.storage.folder_writer import FolderTakeWriter
from phspd.storage.labels import TRUTH_FILE
from phspd.storage.rig_file import read_rig

MAX_THREADS = 8
MAX_PIXELS = 25_000_000
_FRAMES_PER_THREAD_BATCH = 8
_CAMERA_TYPES: dict[str, type[virtual.VirtualCamera]] = {
    "depth": virtual.DepthCamera,
    "color": virtual.ColorCamera,
    "infrared": virtual.InfraredCamera,
    "polarization": virtual.PolarizationCamera,
    "event": EventCamera,
}


class Studio:
    """Renders any of its cameras, by name, at any time. It is safe to use from several threads."""

    def __init__(self, settings: StudioSettings, empty: bool = False):
        """An `empty` studio has the room without the people, as for a calibration."""
        self.settings = settings
        self.true_rig = _load_rig(settings)
        self.rig = miscalibrate(self.true_rig, settings)
        """What rig.json says."""
        built_in = isinstance(settings.rig, str) and settings.rig in RIG_NAMES
        T_world_stage = np.eye(4) if built_in else find_stage(self.true_rig)
        scene = build_scene(settings, self.true_rig, T_world_stage)
        self.frames = _frame_count(settings, self.rig.fps, scene.actors[0].motion.duration)
        self.scene = replace(scene, actors=()) if empty else scene
        self.exposures = schedule(self.true_rig, self.frames, settings)
        self._cameras = {camera.name: self._virtual(camera) for camera in self.true_rig.cameras}

    def capture(self, name: str, time: float, props: Sequence[Prop] = ()) -> np.ndarray:
        """The image as a take stores it. `props` are further things, placed in the world."""
        camera = self.true_rig[name]
        if camera.kind == "event":
            raise PhspdError(f"'{name}' is an event camera and has no images. Ask for its events.")
        return self._cameras[camera.name].capture(time, props)

    def keypoints(self, name: str, time: float) -> np.ndarray:
        """(people, 25, 3) as a BODY_25 detector would report for this camera's image."""
        camera = self.true_rig[name]
        beside = self.true_rig.sibling(camera, "depth") or camera
        keypoints = self.scene.keypoints(time)
        hidden = hidden_keypoints(beside, self._cameras[beside.name].clean(time)[0], keypoints)
        return detect_people(camera, time, keypoints, hidden, self.settings)

    def events(self, name: str, start: float, stop: float) -> Iterator[np.ndarray]:
        """Batches of `storage.events.EVENT`, in order of time."""
        camera = self._cameras[self.true_rig[name].name]
        if not isinstance(camera, EventCamera):
            raise PhspdError(f"'{name}' is not an event camera. Ask for its images.")
        return camera.events(start, stop)

    @cached_property
    def truth(self) -> Truth:
        if not self.scene.actors:
            raise PhspdError("An empty studio has no subject, and so no truth.")
        times = label_times(self.true_rig, self.exposures, self.settings.timestamps)
        return make_truth(self.scene, self.true_rig, self.exposures, times, self.settings)

    def _virtual(self, camera: Camera) -> virtual.VirtualCamera:
        grey = camera.kind == "color" and self.true_rig.sibling(camera, "event") is not None
        camera_type = virtual.GreyCamera if grey else _CAMERA_TYPES[camera.kind]
        return camera_type(camera, self.scene, self.settings)


def simulate(
    out: Path, settings: StudioSettings | None = None, show_progress: bool = False
) -> Studio:
    """Write a take in the folder layout, with its truth.npz.

    `out` must be new or empty, or hold an interrupted run of the same settings, which continues.
    """
    studio = Studio(settings or StudioSettings())
    rig, sensors = studio.rig, studio.settings.sensors
    if not any(c.kind in sensors or _has_keypoints(studio, c) for c in rig.cameras):
        raise PhspdError(f"The rig has no camera for {', '.join(sensors)}. Choose other sensors.")
    threads = min(usable_cores(), MAX_THREADS)
    with (
        FolderTakeWriter(out, rig, _metadata(studio), resume=True) as writer,
        ThreadPoolExecutor(threads) as pool,
    ):
        write_truth(out / TRUTH_FILE, studio.truth)
        with progress("Simulating", studio.frames, show_progress) as advance:
            # One camera a thread at first, so that no two threads render the same room.
            list(pool.map(partial(_write_view, studio, writer, 0), rig.cameras))
            advance(1)
            batch = threads * _FRAMES_PER_THREAD_BATCH
            for start in range(1, studio.frames, batch):
                frames = range(start, min(start + batch, studio.frames))
                for _ in pool.map(partial(_write_frame, studio, writer), frames):
                    advance(1)
        for camera in rig.of_kind("event") if "event" in sensors else ():
            batches = _events_with_progress(studio, camera, show_progress)
            write_events(out / camera.name / EVENTS_FILE, batches, camera.width, camera.height)
    return studio


def _write_frame(studio: Studio, writer: FolderTakeWriter, frame: int) -> None:
    for camera in studio.rig.cameras:
        _write_view(studio, writer, frame, camera)


def _write_view(studio: Studio, writer: FolderTakeWriter, frame: int, camera: Camera) -> None:
    exposures = studio.exposures[camera.device]
    if camera.kind == "event" or not exposures.delivered[frame]:
        return
    time = float(exposures.true_times[frame])
    if camera.kind in studio.settings.sensors and not writer.has(camera, frame):
        writer.write(camera, frame, studio.capture(camera.name, time))
    if _has_keypoints(studio, camera):
        writer.write_keypoints(camera, frame, studio.keypoints(camera.name, time))
    if studio.settings.timestamps:
        writer.stamp(camera, frame, exposures.recorded_times[frame])


def _has_keypoints(studio: Studio, camera: Camera) -> bool:
    wanted = "keypoints" in studio.settings.sensors and camera.kind == "color"
    return wanted and studio.rig.sibling(camera, "event") is None


def _events_with_progress(studio: Studio, camera: Camera, show: bool) -> Iterator[np.ndarray]:
    seconds = studio.frames / studio.rig.fps
    with progress(f"Events of {camera.name}", render_count(seconds), show) as advance:
        for batch in studio.events(camera.name, 0, seconds):
            yield batch
            advance(1)


def _load_rig(settings: StudioSettings) -> Rig:
    rig = settings.rig
    if isinstance(rig, str) and (rig in RIG_NAMES or not (Path(rig).suffix or Path(rig).exists())):
        rig = studio_rig(rig)
    elif not isinstance(rig, Rig):
        rig = read_rig(Path(rig))
    if not rig.calibrated:
        raise PhspdError("The rig does not say where its cameras are. Give each a T_camera_world.")
    for camera in rig.cameras:
        if camera.width * camera.height > MAX_PIXELS:
            raise PhspdError(
                f"Camera '{camera.name}' is {camera.width}x{camera.height}, over the limit "
                f"of {MAX_PIXELS // 10**6} megapixels. Give it a smaller size."
            )
    return with_infrared(rig) if "infrared" in settings.sensors else rig


def _frame_count(settings: StudioSettings, fps: float, motion_seconds: float) -> int:
    available = max(int((motion_seconds - LEAD_IN_S) * fps + 1e-6) + 1, 1)
    if settings.frames is not None:
        frames = settings.frames
    elif settings.seconds is None and settings.motion is not None:
        frames = available
    else:
        frames = max(round((settings.seconds or DEFAULT_SECONDS) * fps), 1)
    if settings.motion is not None and frames > available:
        raise PhspdError(
            f"{settings.motion} lasts {motion_seconds:.1f} s, or {available} frames. "
            "Ask for no more, or leave the length out."
        )
    if frames > MAX_FRAMES:
        raise PhspdError(f"{frames} frames are over the limit of {MAX_FRAMES}. Ask for fewer.")
    return frames


def _metadata(studio: Studio) -> dict[str, Any]:
    settings = studio.settings
    plain = vars(settings).keys() - {"rig", "motion"}
    record = {name: np.asarray(getattr(settings, name)).tolist() for name in sorted(plain)}
    record["action"] = chosen_action(settings) if settings.motion is None else settings.motion.name
    # A run must not be continued from another motion file of the same name.
    record["motion_checksum"] = zlib.crc32(studio.truth.labels.joints.tobytes())
    return {"subject": f"person{settings.subject_seed}", "simulation": record}
