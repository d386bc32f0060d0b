"""A 2D keypoint detector's output, with the mistakes that real ones make."""

import numpy as np

from phspd.body.skeleton import KEYPOINT_NAMES, mirrored_order
from phspd.geometry.camera import Camera
from phspd.geometry.mesh import unit
from phspd.simulation.settings import StudioSettings

DETECTED = 25
"""BODY_25 is the first 25 of `KEYPOINT_NAMES`."""
_NAMES = KEYPOINT_NAMES[:DETECTED]
_TWINS = np.array(mirrored_order(_NAMES))


def _by_part(otherwise: float, **values: float) -> np.ndarray:
    return np.array([values.get(name.split("_")[-1], otherwise) for name in _NAMES])


_SLOPPINESS = _by_part(1.0, nose=0.5, eye=0.5, ear=0.7, hip=1.5, toe=1.2, heel=1.2)
_UNDER_SKIN_M = _by_part(0.11, nose=0.05, eye=0.05, ear=0.06, hip=0.22, neck=0.2, shoulder=0.15)
_MISSED_IF_HIDDEN = _by_part(0.3, nose=0.8, eye=0.85, ear=0.7, hip=0.05, neck=0.02, shoulder=0.05)
_LEGS = _by_part(0, hip=1, knee=1, ankle=1, toe=1, heel=1) > 0
_ARMS = _by_part(0, shoulder=1, elbow=1, wrist=1) > 0
_SWAPS = ((_LEGS, 0.04), (_ARMS, 0.01), (_LEGS | _ARMS, 0.005))
"""Parts that change sides together, and how often; three times as often from behind or the side."""

# Deviations on each axis, in metres at the person.
_JITTER_M = 0.009
_WANDER_M = 0.011
_BIAS_M = 0.009
_BLUNDER_M, _BLUNDER_RATE = 0.15, 0.02
_MISS_RATE, _PERSON_MISS_RATE = 0.025, 0.005
_EPISODE_S = 0.2


def detect_people(
    camera: Camera, time: float, keypoints: np.ndarray, hidden: np.ndarray, settings: StudioSettings
) -> np.ndarray:
    """(people found, 25, 3) x, y and confidence, in no fixed order, from true world keypoints."""
    found = [
        _detect(camera, time, keypoints[person, :DETECTED], hidden[person], person, settings)
        for person in range(len(keypoints))
    ]
    people = np.array([p for p in found if np.count_nonzero(p[:, 2]) >= 4])
    order = settings.rng("people's order", camera.name, round(time * 1e6)).permutation(len(people))
    return people[order].reshape(-1, DETECTED, 3)


def hidden_keypoints(camera: Camera, clean_depth: np.ndarray, keypoints: np.ndarray) -> np.ndarray:
    """(people, 25) whether more lies in front of each keypoint than its own flesh and clothes."""
    pixels, depth = camera.project(keypoints[:, :DETECTED])
    column, row = np.moveaxis(np.rint(pixels).clip(0, (camera.width - 1, camera.height - 1)), -1, 0)
    surface = clean_depth[row.astype(int), column.astype(int)]
    return camera.contains(pixels) & (surface > 0) & (depth - surface > _UNDER_SKIN_M)


def _detect(
    camera: Camera,
    time: float,
    keypoints: np.ndarray,
    hidden: np.ndarray,
    person: int,
    settings: StudioSettings,
) -> np.ndarray:
    rng = settings.rng("detection", camera.name, person, round(time * 1e6))
    sloppiness = (_SLOPPINESS * np.where(hidden, 2.2, 1.0))[:, None]
    body_axes = _body_axes(keypoints)
    # Detectors learned where people click, not where bones turn; every view shares that error.
    bias = settings.rng("detector bias", person).normal(0, _BIAS_M, (DETECTED, 3)) @ body_axes
    pixels, depth = camera.project(keypoints + bias * _SLOPPINESS[:, None])

    jitter = _JITTER_M * rng.standard_t(2.5, (DETECTED, 2))
    error = sloppiness * (jitter + _wander(camera, time, settings))
    blunders = rng.random(DETECTED) < _BLUNDER_RATE * np.where(hidden, 5, 1)
    error += blunders[:, None] * rng.normal(0, _BLUNDER_M, (DETECTED, 2))
    pixels += error * camera.K[0, 0] / depth.clip(0.1)[:, None]
    confidence = rng.normal(np.where(hidden | blunders, 0.52, 0.78), 0.13).clip(0.06, 0.97)
    missed = rng.random(DETECTED) < np.where(hidden, _MISSED_IF_HIDDEN, _MISS_RATE)
    found = ~missed & (depth > 0.1) & camera.contains(pixels) & (rng.random() > _PERSON_MISS_RATE)
    detection = np.column_stack([pixels, confidence]) * found[:, None]

    # A confusion of sides lasts several frames, so no filter over time removes it.
    episode = settings.rng("swaps", camera.name, person, int(time // _EPISODE_S))
    facing = body_axes[2] @ unit(camera.position - keypoints.mean(axis=0)) > 0.4
    for part, rate in _SWAPS:
        if episode.random() < rate * (1 if facing else 3):
            detection = np.where(part[:, None], detection[_TWINS], detection)
    return detection


def _body_axes(keypoints: np.ndarray) -> np.ndarray:
    """Rows: the torso's left, up and forward."""
    at = dict(zip(_NAMES, keypoints, strict=True))
    up = at["neck"] - at["mid_hip"]
    forward = np.cross(at["left_shoulder"] - at["right_shoulder"], up)
    return unit(np.array([np.cross(up, forward), up, forward]))


def _wander(camera: Camera, time: float, settings: StudioSettings) -> np.ndarray:
    """(25, 2) error that changes slowly with the pose, so that averaging frames leaves it."""
    rng = settings.rng("detector wander", camera.name)
    hertz, phase = rng.uniform(0.05, 1, (2, 2, DETECTED, 2))
    return _WANDER_M * np.sin(2 * np.pi * (hertz * time + phase)).sum(axis=0)
