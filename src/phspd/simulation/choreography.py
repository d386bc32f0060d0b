"""Key poses, and the motion that passes through them with the feet planted."""

from typing import Any

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.ndimage import gaussian_filter1d
from scipy.special import logsumexp

from phspd.simulation import limbs
from phspd.simulation.limbs import LEFT, RIGHT, X, Y, turn
from phspd.simulation.motion import Motion, Seat

FPS = 120.0
_BLOCK = 4096
NOMINAL_LEG = 0.83
"""Lengths in key poses suit a leg this long, and are scaled to the person's."""
HANGING = (3, 15, 15, 14)
RELAXED = {
    "hips": (0, 0, 0),
    "pelvis": (0, 0, 0),
    "spine": (0, 0, 0),
    "head": (0, 0, 0),
    "left_arm": HANGING,
    "right_arm": HANGING,
}
"""`hips` is metres left, up and forward. The rest are degrees: see `bend_chain` and `bend_arm`."""
SIDE_NAMES = {LEFT: "left", RIGHT: "right"}
_ANGLE_SPREAD = {"spine": 2.0, "head": 5.0, "left_arm": 3.0, "right_arm": 3.0}
_STANDING_DROP = 0.012
_HIP_ABOVE_SEAT = 0.11


class Choreography:
    """A growing list of key poses for one person, who varies each a little."""

    def __init__(self, rest_joints: np.ndarray, rng: np.random.Generator):
        self.rest = np.asarray(rest_joints, dtype=float)
        self.rng = rng
        self.scale = limbs.leg_length(self.rest) / NOMINAL_LEG
        self.hand = RIGHT if rng.random() < 0.7 else LEFT
        self.seat: Seat | None = None
        self._tempo = rng.uniform(0.9, 1.1)
        self._stance_width = rng.uniform(0.11, 0.15)
        self._heights = limbs.heights_above_sole(self.rest)
        self.times = [0.0]
        self._keys = [{name: np.array(value, dtype=float) for name, value in RELAXED.items()}]
        self.now["place"] = np.array([*rng.uniform(-0.15, 0.15, 2), rng.uniform(-40, 40)])
        self.now.update(self.feet())

    @property
    def now(self) -> dict[str, np.ndarray]:
        """The last key pose. Its `place` is x, z and a heading in degrees."""
        return self._keys[-1]

    def to(self, seconds: float, *parts: dict[str, Any], **changes: Any) -> None:
        """Move to a key pose in about `seconds`; what it does not name stays still."""
        key = dict(self.now)
        for name, value in [item for part in (*parts, changes) for item in part.items()]:
            key[name] = value + self.rng.normal(0, _ANGLE_SPREAD.get(name, 0), len(value))
        self._keys.append(key)
        self.times.append(self.times[-1] + seconds * self._tempo * self.rng.uniform(0.95, 1.05))

    def foot(
        self,
        side: int,
        forward: float = 0,
        lift: float = 0,
        heel: float = 0,
        out: float = 0,
        place: np.ndarray | None = None,
    ) -> dict[str, np.ndarray]:
        """A foot's ball, in metres from its usual spot at `place`, with `heel` degrees raised."""
        x, z, heading = self.now["place"] if place is None else place
        offset = np.array([side * (self._stance_width + out), lift, forward + 0.11]) * self.scale
        ball = turn(heading * Y) @ offset + [x, 0, z]
        return {f"{SIDE_NAMES[side]}_foot": np.array([*ball, heading + 7 * side, heel])}

    def feet(self, **position: Any) -> dict[str, np.ndarray]:
        return self.foot(LEFT, **position) | self.foot(RIGHT, **position)

    def step(self, seconds: float, target: dict[str, np.ndarray], **changes: Any) -> None:
        """Carry a foot through the air to `target`, making `changes` on the way."""
        halfway = {name: (self.now[name] + to) / 2 for name, to in (target | changes).items()}
        for name in target:
            halfway[name] += [0, 0.07, 0, 0, 18]
        self.to(seconds / 2, halfway)
        self.to(seconds / 2, target, changes)

    def sit_at(self, height: float) -> tuple[float, float, float]:
        """The `hips` that rest on a seat behind the feet, which is put there on the first call."""
        x, z, heading = self.now["place"]
        back = -0.36
        if self.seat is None:
            centre = turn(heading * Y) @ [0, 0, back * self.scale] + [x, height * self.scale, z]
            self.seat = Seat(centre, float(np.radians(heading)))
        return self.hips_at(self.seat.centre[1] + _HIP_ABOVE_SEAT, back)

    def hips_at(self, height: float, forward: float) -> tuple[float, float, float]:
        """The `hips` that put the hip joints `height` metres above the floor."""
        return 0, (height - self._heights[1]) / self.scale + _STANDING_DROP, forward

    def perform(self, start: float, seconds: float) -> Motion:
        times = start + np.arange(int(np.ceil(seconds * FPS)) + 1) / FPS
        # A monotone curve never overshoots, so a planted foot stays put and above the floor.
        tracks = {
            name: PchipInterpolator(self.times, [key[name] for key in self._keys])(times)
            for name in self.now
        }
        tracks = {k: gaussian_filter1d(v, 1.5, axis=0, mode="nearest") for k, v in tracks.items()}
        tracks["spine"] += self._sway(times, 1.5)
        tracks["head"] += self._sway(times, 4)
        tracks |= {f"{name}_wrist": self._sway(times, 9) for name in SIDE_NAMES.values()}
        pose, transl = np.empty((len(times), 24, 3)), np.empty((len(times), 3))
        for rows in (slice(at, at + _BLOCK) for at in range(0, len(times), _BLOCK)):
            pose[rows], transl[rows] = self._solve({k: v[rows] for k, v in tracks.items()})
        return Motion(FPS, pose, transl, self.seat)

    def _solve(self, tracks: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        local = limbs.unposed(len(tracks["place"]))
        facing = turn(tracks["place"][:, 2:] * Y)
        local[:, 0] = facing @ turn(tracks["pelvis"])
        limbs.bend_chain(local, limbs.SPINE, tracks["spine"])
        limbs.bend_chain(local, limbs.NECK, tracks["head"])
        for side, name in SIDE_NAMES.items():
            limbs.bend_arm(local, side, tracks[f"{name}_arm"])
            local[:, limbs.ARMS[side][3]] = turn(tracks[f"{name}_wrist"])
        pelvis = np.einsum("tij,tj->ti", facing, tracks["hips"] - _STANDING_DROP * Y) * self.scale
        pelvis += np.insert(tracks["place"][:, :2], 1, self._heights[0], axis=1)
        self._stand(local, pelvis, {s: tracks[f"{n}_foot"] for s, n in SIDE_NAMES.items()})
        return limbs.to_pose(local), pelvis - self.rest[0]

    def _sway(self, times: np.ndarray, degrees: float) -> np.ndarray:
        rate, phase = self.rng.uniform(0.5, 2.5, (2, 3)), self.rng.uniform(0, 7, (2, 3))
        return degrees * np.sin(times[:, None, None] * rate + phase).sum(axis=1)

    def _stand(self, local: np.ndarray, pelvis: np.ndarray, feet: dict[int, np.ndarray]) -> None:
        """Bend the legs to the feet, lowering the pelvis wherever one would fall short."""
        R_world_foot, to_ankle, sink = {}, {}, [np.zeros(len(pelvis))]
        for side, foot in feet.items():
            hip, _, ankle, ball = self.rest[list(limbs.LEGS[side])]
            R_world_foot[side] = turn(foot[:, 3:4] * Y) @ turn(foot[:, 4:] * X)
            target = foot[:, :3] + self._heights[10] * Y + R_world_foot[side] @ (ankle - ball)
            to_ankle[side] = target - pelvis - local[:, 0] @ (hip - self.rest[0])
            across = np.square(to_ankle[side][:, [0, 2]]).sum(axis=1)
            longest = 0.995 * limbs.leg_length(self.rest)
            sink.append(-to_ankle[side][:, 1] - np.sqrt((longest**2 - across).clip(0)))
        lowered = logsumexp(np.array(sink) / 0.004, axis=0)[:, None] * 0.004 * Y
        pelvis -= lowered
        for side, foot in feet.items():
            hip, knee, ankle, ball = limbs.LEGS[side]
            hinge = R_world_foot[side][..., 0] + 0.5 * local[:, 0, :, 0]
            thigh, shin = limbs.reach(
                self.rest[[hip, knee, ankle]], to_ankle[side] + lowered, hinge
            )
            local[:, hip], local[:, knee] = local[:, 0].mT @ thigh, thigh.mT @ shin
            local[:, ankle] = shin.mT @ R_world_foot[side]
            # Toes stay flat on the floor under a raised heel.
            local[:, ball] = turn(-foot[:, 4:].clip(0, 55) * np.exp(-foot[:, 1:2] / 0.1) * X)
