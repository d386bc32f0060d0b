"""The people, the room and the lamps, which any camera can look at at any time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phspd.geometry.camera import Camera, transform_points
from phspd.geometry.rig import Rig
from phspd.simulation.actions import ACTION_GROUPS, ACTIONS, generate_motion
from phspd.simulation.actor import LEAD_IN_S, Actor
from phspd.simulation.person import make_person
from phspd.simulation.props import Prop, join, random_albedo, seat
from phspd.simulation.retarget import load_motion
from phspd.simulation.room import build_room, spot_beside
from phspd.simulation.settings import DEFAULT_SECONDS, StudioSettings
from phspd.simulation.view import Ambience, Part, View

_BYSTANDER_ACTIONS = ("drinking", "waving", "warming_up")
_BYSTANDER_RADIUS_M = 0.6
_BYSTANDER_GAP_M = (0.1, 0.7)


@dataclass(frozen=True, eq=False)
class Scene:
    actors: tuple[Actor, ...]
    """The subject, then any bystander. They and the room are in the stage's frame."""
    room: Prop
    ambience: Ambience
    T_world_stage: np.ndarray

    def view(self, camera: Camera, time: float, props: Sequence[Prop] = ()) -> View:
        """The whole image: depth, normals, light, material and the subject's mask.

        `props` are further things, placed in the world.
        """
        return self._look(camera, [Part(self.room, patterned=True), *self._moving(time, props)])

    def backdrop(self, camera: Camera) -> View:
        """The room alone, which never changes."""
        return self._look(camera, [Part(self.room, patterned=True)])

    def foreground(self, camera: Camera, time: float, props: Sequence[Prop] = ()) -> list[View]:
        """All but the room, each thing in a window just large enough and hidden by nothing else."""
        return [self._look(camera, [part], cropped=True) for part in self._moving(time, props)]

    def keypoints(self, time: float) -> np.ndarray:
        """(people, 28, 3) in the world."""
        keypoints = np.array([actor.at(time).keypoints[0] for actor in self.actors])
        return transform_points(self.T_world_stage, keypoints.reshape(-1, 28, 3))

    def _look(self, camera: Camera, parts: list[Part], cropped: bool = False) -> View:
        return View(camera, parts, self.ambience, self.T_world_stage, cropped)

    def _moving(self, time: float, props: Sequence[Prop]) -> list[Part]:
        parts = [Part(prop.moved(np.linalg.inv(self.T_world_stage))) for prop in props]
        for actor in self.actors:
            person = actor.person
            mesh = Prop(actor.at(time).clothed[0], person.clothed_faces, person.albedo)
            parts.append(Part(mesh, person.material, is_subject=actor is self.actors[0]))
        return parts


def build_scene(settings: StudioSettings, rig: Rig, T_world_stage: np.ndarray) -> Scene:
    subject = _subject(settings, rig)
    positions = np.array([camera.position for camera in rig.cameras])
    cameras = transform_points(np.linalg.inv(T_world_stage), positions)
    swept = subject.swept_points()
    others = [_bystander(settings, subject, cameras, swept)] if settings.bystander else []
    rng = settings.rng("room")
    room = build_room(rng, cameras, swept, others[0].swept_points() if others else None)
    if (needed := subject.motion.seat) is not None:
        x, height, z = needed.centre
        stool = seat(height + subject.person.outfit.sole_m, random_albedo(rng), backrest=False)
        room = join([room, stool.placed((x, 0, z), needed.heading)])
    return Scene((subject, *others), room, Ambience.random(settings.rng("lamps")), T_world_stage)


def chosen_action(settings: StudioSettings) -> str:
    choices = ACTIONS if settings.action is None else ACTION_GROUPS.get(settings.action)
    return str(settings.rng("action").choice(choices) if choices else settings.action)


def _subject(settings: StudioSettings, rig: Rig) -> Actor:
    person = make_person(settings.subject_seed, settings.clothes_m, settings.detail)
    asked = settings.seconds if settings.frames is None else settings.frames / rig.fps
    if settings.motion is not None:
        seconds = None if asked is None else asked + LEAD_IN_S
        return Actor(person, load_motion(settings.motion, person.rest_joints, seconds))
    seconds = (asked or DEFAULT_SECONDS) + LEAD_IN_S
    action = chosen_action(settings)
    return Actor(person, generate_motion(action, seconds, person.rest_joints, settings.seed))


def _bystander(
    settings: StudioSettings, subject: Actor, cameras: np.ndarray, swept: np.ndarray
) -> Actor:
    rng = settings.rng("bystander")
    seed = int(rng.integers(2**31))
    person, action = (
        make_person(seed, detail=min(settings.detail, 1)),
        str(rng.choice(_BYSTANDER_ACTIONS)),
    )
    motion = generate_motion(action, subject.motion.duration, person.rest_joints, seed)
    spot = spot_beside(rng, cameras, swept, _BYSTANDER_RADIUS_M, _BYSTANDER_GAP_M)
    return Actor(person, motion, spot)
