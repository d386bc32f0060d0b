"""A person and what they do on the stage."""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from phspd.simulation.motion import Motion
from phspd.simulation.person import Person, PosedPerson
from phspd.simulation.retarget import joint_positions

LEAD_IN_S = 0.04
"""The motion starts this long before a take's time 0, since a lagging view sees earlier."""
_BODY_AROUND_JOINTS_M = 0.16
_SWEEP_SAMPLES = 2000


@dataclass(eq=False)
class Actor:
    person: Person
    motion: Motion
    offset: np.ndarray = field(default_factory=lambda: np.zeros(3))

    def __post_init__(self) -> None:
        # The cameras of one device, and the detector, all ask for the same instant.
        self.at = lru_cache(maxsize=16)(self._pose_once)

    def parameters(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(T, 24, 3) pose and (T, 3) transl at the take's times."""
        pose, transl = self.motion.at(times + LEAD_IN_S)
        return pose, transl + self.offset + np.array([0, self.person.outfit.sole_m, 0])

    def joints(self, times: np.ndarray) -> np.ndarray:
        return joint_positions(self.person.rest_joints, *self.parameters(times))

    def swept_points(self) -> np.ndarray:
        """(N, 3) points that roughly bound all the space the body passes through."""
        count = min(int(self.motion.duration * 15) + 2, _SWEEP_SAMPLES)
        joints = self.joints(np.linspace(-LEAD_IN_S, self.motion.duration, count))
        around = np.concatenate([np.eye(3), -np.eye(3)]) * _BODY_AROUND_JOINTS_M
        return (joints.reshape(-1, 1, 3) + around).reshape(-1, 3)

    def _pose_once(self, time: float) -> PosedPerson:
        """Arrays have a first axis of length 1."""
        times = np.array([time])
        return self.person.pose(*self.parameters(times), times)
