"""A planned take's person, poses and room, in the studio's world."""

from dataclasses import dataclass

import numpy as np

from phspd.benchmark.synthetic.plan import FREE, PART_ACTIONS, PlannedTake
from phspd.geometry.rig import Rig
from phspd.geometry.rigid import vector_to_transform
from phspd.simulation.actions import generate_motion
from phspd.simulation.person import Person, PosedPerson, make_person
from phspd.simulation.props import Prop
from phspd.simulation.random_poses import random_poses
from phspd.simulation.room import build_room
from phspd.simulation.stage import move_parameters
from phspd.simulation.view import Ambience

_SECONDS = 8.0
_HEADING_SPREAD_RAD = 0.9
_WANDER_M = 0.45
_ROOM_STRIDE = 40


@dataclass(frozen=True, eq=False)
class Staging:
    person: Person
    times: np.ndarray
    pose: np.ndarray
    transl: np.ndarray
    posed: PosedPerson
    room: Prop
    ambience: Ambience


def stage_take(take: PlannedTake, rig: Rig) -> Staging:
    detail = take.settings.size.detail
    person = make_person(take.person_seed, detail=detail, outfit_seed=take.seed("outfit"))
    rng = take.rng("motion")
    times = (np.arange(take.frames) + rng.uniform(0.1, 0.9, take.frames)) * _SECONDS / take.frames
    if take.action == FREE:
        pose = random_poses(person.rest_joints, take.frames, rng, PART_ACTIONS[take.part])
        transl = np.zeros((take.frames, 3))
        transl[:, 1] = -person.pose(pose, transl, times).clothed[..., 1].min(axis=1)
    else:
        motion = generate_motion(take.action, _SECONDS, person.rest_joints, take.seed("action"))
        pose, transl = motion.at(times)
        transl[:, 1] += person.outfit.sole_m
    _scatter(pose, transl, person.rest_joints[0], rng)
    posed = person.pose(pose, transl, times)
    positions = np.array([camera.position for camera in rig.cameras])
    room = build_room(take.rng("room"), positions, posed.naked[:, ::_ROOM_STRIDE].reshape(-1, 3))
    return Staging(person, times, pose, transl, posed, room, Ambience.random(take.rng("lamps")))


def _scatter(
    pose: np.ndarray, transl: np.ndarray, pelvis: np.ndarray, rng: np.random.Generator
) -> None:
    """Frames are seconds apart, so each gets its own heading and its own place on the floor."""
    for frame in range(len(pose)):
        x, z = rng.uniform(-_WANDER_M, _WANDER_M, 2)
        T = vector_to_transform(np.array([0, rng.normal(0, _HEADING_SPREAD_RAD), 0, x, 0, z]))
        on_the_spot = transl[[frame]] * [0, 1, 0]
        pose[[frame]], transl[[frame]] = move_parameters(T, pose[[frame]], on_the_spot, pelvis)
