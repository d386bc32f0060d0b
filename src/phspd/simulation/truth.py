"""truth.npz: a simulated take's labels, true rig, true times and true surfaces."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from phspd.body.loading import load_body
from phspd.errors import PhspdError
from phspd.files import require_version
from phspd.geometry.camera import transform_points
from phspd.geometry.mesh import vertex_normals
from phspd.geometry.rig import Rig
from phspd.simulation.clocks import Exposures
from phspd.simulation.person import Person, make_person
from phspd.simulation.scene import Scene
from phspd.simulation.settings import StudioSettings
from phspd.simulation.stage import move_parameters
from phspd.storage.arrays import read_arrays
from phspd.storage.labels import TRUTH_FILE, Labels, read_labels, write_labels
from phspd.storage.rig_file import rig_from_json, rig_to_json

TRUTH_VERSION = 1
STORED_SURFACES = 8
_JOINT_BATCH = 1024
_SAME_SURFACE_M = 1e-4
_FIELDS = (
    "truth_version", "rig", "view_time", "T_world_stage", "person_seed", "clothes_m",
    "detail", "clothed",
)  # fmt: skip


class Surface(NamedTuple):
    """The subject at one instant, in the world."""

    naked: np.ndarray
    faces: np.ndarray
    clothed: np.ndarray
    clothed_faces: np.ndarray

    @property
    def clothed_normals(self) -> np.ndarray:
        return vertex_normals(self.clothed, self.clothed_faces)


@dataclass(frozen=True, eq=False)
class Truth:
    labels: Labels
    rig: Rig
    """Without calibration error."""
    view_times: dict[str, np.ndarray]
    """By camera, when it really exposed each frame; NaN for a dropped one."""
    T_world_stage: np.ndarray
    person_seed: int
    clothes_m: float | None
    detail: int
    first_clothed: np.ndarray | None = None
    """As stored. It shows whether this release still makes the same person from the seed."""

    @cached_property
    def person(self) -> Person:
        person = make_person(self.person_seed, self.clothes_m, self.detail)
        if (stored := self.first_clothed) is not None:
            made = self._pose(person, 0).clothed
            if made.shape != stored.shape or np.abs(made - stored).max() > _SAME_SURFACE_M:
                raise PhspdError(
                    "This release makes another person from the take's seed. "
                    "Simulate the take again, or use the surfaces that truth.npz stores."
                )
        return person

    def surface(self, frame: int) -> Surface:
        """The exact surfaces at any frame's label time, made again from the person's seed."""
        if not 0 <= frame < len(self.labels):
            raise PhspdError(f"The take has no frame {frame}. It has 0 to {len(self.labels) - 1}.")
        return self._pose(self.person, frame)

    def _pose(self, person: Person, frame: int) -> Surface:
        row = self.labels.select(slice(frame, frame + 1))
        T_stage_world = np.linalg.inv(self.T_world_stage)
        on_stage = move_parameters(T_stage_world, row.pose, row.transl, person.rest_joints[0])
        posed = person.pose(*on_stage, row.time)
        naked, clothed = (
            transform_points(self.T_world_stage, v[0]) for v in (posed.naked, posed.clothed)
        )
        return Surface(naked, person.faces, clothed, person.clothed_faces)


def true_labels(scene: Scene, times: np.ndarray) -> Labels:
    subject, T_world_stage = scene.actors[0], scene.T_world_stage
    pelvis = subject.person.rest_joints[0]
    batches = np.array_split(times, len(times) // _JOINT_BATCH + 1)
    pose, transl = move_parameters(T_world_stage, *subject.parameters(times), pelvis)
    joints = np.concatenate([subject.joints(batch) for batch in batches])
    return Labels(
        body_model=load_body().identity,
        frame=np.arange(len(times)),
        time=times,
        betas=subject.person.betas,
        pose=pose,
        transl=transl,
        joints=transform_points(T_world_stage, joints),
        accepted=np.ones(len(times), bool),
        up=T_world_stage[:3, 1],
        floor_height=float(T_world_stage[:3, 1] @ T_world_stage[:3, 3]),
    )


def make_truth(
    scene: Scene,
    rig: Rig,
    exposures: dict[str, Exposures],
    times: np.ndarray,
    settings: StudioSettings,
) -> Truth:
    by_device = {d: np.where(e.delivered, e.true_times, np.nan) for d, e in exposures.items()}
    view_times = {camera.name: by_device[camera.device] for camera in rig.cameras}
    person = settings.subject_seed, settings.clothes_m, settings.detail
    return Truth(true_labels(scene, times), rig, view_times, scene.T_world_stage, *person)


def write_truth(path: Path, truth: Truth) -> None:
    """Surfaces are stored for a few evenly spread frames, so the file stays small."""
    frames = np.unique(np.linspace(0, len(truth.labels) - 1, STORED_SURFACES).round().astype(int))
    surfaces = [truth.surface(frame) for frame in frames.tolist()]
    write_labels(
        path,
        truth.labels,
        truth_version=TRUTH_VERSION,
        rig=json.dumps(rig_to_json(truth.rig)),
        view_time=np.array([truth.view_times[camera.name] for camera in truth.rig.cameras]),
        T_world_stage=truth.T_world_stage,
        person_seed=truth.person_seed,
        clothes_m=np.nan if truth.clothes_m is None else truth.clothes_m,
        detail=truth.detail,
        mesh_frame=frames,
        naked=np.array([surface.naked for surface in surfaces], np.float32),
        faces=truth.person.faces.astype(np.int32),
        clothed=np.array([surface.clothed for surface in surfaces], np.float32),
        clothed_faces=truth.person.clothed_faces.astype(np.int32),
    )


def read_truth(path: Path) -> Truth:
    """Read a truth.npz, or the one in a take's folder."""
    path = path / TRUTH_FILE if path.is_dir() else path
    arrays = read_arrays(path, _FIELDS)
    if missing := [name for name in _FIELDS if name not in arrays]:
        raise PhspdError(f"{path} lacks {missing[0]}. Give a take that `phspd simulate` wrote.")
    try:
        require_version(path, arrays["truth_version"].item(), TRUTH_VERSION)
        rig = rig_from_json(json.loads(str(arrays["rig"])), path)
        clothes_m = float(arrays["clothes_m"])
        return Truth(
            read_labels(path),
            rig,
            {c.name: times for c, times in zip(rig.cameras, arrays["view_time"], strict=True)},
            arrays["T_world_stage"].reshape(4, 4),
            int(arrays["person_seed"]),
            None if np.isnan(clothes_m) else clothes_m,
            int(arrays["detail"]),
            arrays["clothed"][0],
        )
    except (ValueError, TypeError, IndexError) as error:
        raise PhspdError(f"{path} is damaged ({error}). Simulate the take again.") from error
