"""Unrelated poses that span what a human body can do, for training."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from phspd.geometry.mesh import unit
from phspd.simulation import limbs
from phspd.simulation.actions import ACTIONS, generate_motion
from phspd.simulation.limbs import LEFT, RIGHT, X, Y, Z, turn
from phspd.simulation.retarget import joint_positions

# Each style is a share, then the least and the most of each angle in degrees.
_ARM_STYLES = {  # forward, out, inward twist, elbow
    "hanging": (0.22, (-20, 3, -20, 0), (25, 22, 50, 40)),
    "hands in front": (0.17, (-15, 5, -10, 45), (45, 35, 80, 145)),
    "on the hip or behind": (0.07, (-50, 10, 55, 35), (0, 50, 115, 115)),
    "level": (0.2, (-25, -15, -45, 0), (100, 95, 85, 135)),
    "straight": (0.14, (-60, -25, -70, 0), (165, 165, 70, 30)),
    "any": (0.2, (-60, -35, -95, 0), (165, 165, 90, 148)),
}
_LEG_STYLES = {  # forward, out, outward twist, knee
    "standing": (0.34, (-10, -7, -10, 0), (18, 14, 30, 22)),
    "crossing": (0.1, (-35, -35, -10, 5), (85, -8, 65, 115)),
    "striding": (0.2, (-32, -12, -15, 0), (50, 28, 35, 80)),
    "knee up": (0.13, (35, -20, -20, 50), (120, 45, 50, 145)),
    "straight": (0.13, (-60, -20, -20, 0), (110, 75, 50, 25)),
    "any": (0.1, (-40, -25, -35, 0), (125, 65, 70, 150)),
}
_PELVIS_STYLES = {  # bow, turn, lean
    "upright": (0.47, (-8, 0, -5), (12, 0, 5)),
    "leaning": (0.19, (-25, 0, -25), (40, 0, 25)),
    "bent over": (0.24, (30, -25, -45), (135, 25, 45)),
    "lying": (0.06, (-100, -180, -8), (-75, 180, 8)),
    "tumbling": (0.04, (-180, -180, -90), (180, 180, 90)),
}
_MOST_ARM_RAISE = 178
_ACTION_SHARE = 0.25


def random_poses(
    rest_joints: np.ndarray, count: int, rng: np.random.Generator, actions: Sequence[str] = ACTIONS
) -> np.ndarray:
    """(count, 24, 3) poses with y up, facing any way, with no limb through the trunk or another."""

    def draw() -> np.ndarray:
        acted = [
            _acted(rest_joints, round(count * _ACTION_SHARE) + 1, rng, actions) for _ in range(2)
        ]
        return np.concatenate([_drawn(2 * count, rng), *acted])

    return _possible(draw, rest_joints, count, rng)


def random_splits(rest_joints: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The same, of arabesques and cartwheels: head down, with one leg or both in the air."""
    return _possible(lambda: _splits(2 * count, rng), rest_joints, count, rng)


def _possible(
    draw: Callable[[], np.ndarray], rest_joints: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    poses = np.zeros((0, 24, 3))
    while len(poses) < count:
        drawn = draw()
        drawn[:, 0] = turn(rng.uniform(0, 360, (len(drawn), 1)) * Y) @ drawn[:, 0]
        drawn = limbs.to_pose(drawn)
        joints = joint_positions(rest_joints, drawn, np.zeros((len(drawn), 3)))
        poses = np.concatenate([poses, rng.permutation(drawn[~_collides(joints)])])
    return poses[:count]


def _angles(styles: dict, count: int, rng: np.random.Generator) -> np.ndarray:
    shares, least, most = (np.array(column) for column in zip(*styles.values(), strict=True))
    chosen = rng.choice(len(shares), count, p=shares)
    return rng.uniform(least[chosen], most[chosen])


def _pair(styles: dict, count: int, rng: np.random.Generator) -> dict[int, np.ndarray]:
    """Angles for both sides, which often do much the same."""
    left, right = _angles(styles, count, rng), _angles(styles, count, rng)
    alike = rng.random((count, 1)) < 0.35
    return {LEFT: left, RIGHT: np.where(alike, left + rng.normal(0, 5, left.shape), right)}


def _drawn(count: int, rng: np.random.Generator) -> np.ndarray:
    def spread(*degrees: float) -> np.ndarray:
        return rng.normal(0, degrees, (count, 3)).clip(
            -2.3 * np.array(degrees), 2.3 * np.array(degrees)
        )

    local = limbs.unposed(count)
    bow, roll, lean = _angles(_PELVIS_STYLES, count, rng).T[..., None]
    local[:, 0] = turn(bow * X) @ turn(lean * Z) @ turn(roll * Y)
    effort = rng.uniform(0.2, 1.2, (count, 1))
    limbs.bend_chain(local, limbs.SPINE, effort * (spread(22, 22, 16) + 12 * X))
    limbs.bend_chain(local, limbs.NECK, spread(17, 25, 10))
    arms, legs = _pair(_ARM_STYLES, count, rng), _pair(_LEG_STYLES, count, rng)
    on_feet = (bow > -30) & (bow < 135) & (np.abs(lean) < 45) & (np.abs(roll) < 25)
    supporting = rng.choice([LEFT, RIGHT], (count, 1))
    dangling = on_feet & (bow > 30) & (rng.random((count, 1)) < 0.5)
    for side in (LEFT, RIGHT):
        arms[side][:, :1] = np.where(dangling, bow + arms[side][:, :1] / 3, arms[side][:, :1])
        raised = np.linalg.norm(arms[side][:, :2], axis=1, keepdims=True)
        arms[side][:, :2] /= np.maximum(raised / _MOST_ARM_RAISE, 1)
        arms[side][:, 3] = arms[side][:, 3].clip(0, 148)
        limbs.bend_arm(local, side, arms[side])
        collar, _, elbow, wrist = limbs.ARMS[side]
        local[:, collar] @= turn(spread(0, 5, 5))
        palm = turn(spread(25, 0, 0))
        local[:, elbow] @= palm
        local[:, wrist] = palm @ turn(spread(0, 10, 22))
        local[:, wrist + 2] = turn(-side * rng.uniform(0, 90, (count, 1)) * Z)

        hip, knee, ankle, _ = limbs.LEGS[side]
        forward, out, twist, bend = legs[side].T[..., None]
        # One leg stays under a body that bows or leans; the other may trail behind.
        free = (supporting != side) & (rng.random((count, 1)) < 0.45)
        under = on_feet * np.where(free, rng.uniform(-0.3, 0.7, (count, 1)), 1)
        forward, out = (
            (forward + under * bow).clip(-60, 135),
            (out - side * under * lean).clip(-35, 90),
        )
        local[:, hip] = turn(-forward * X + side * out * Z) @ turn(side * twist * Y)
        local[:, knee] = turn(bend.clip(0, 150) * X)
        flat = (forward - bow - bend).clip(-30, 30) * (rng.random((count, 1)) < 0.6)
        local[:, ankle] = turn(
            (flat + rng.exponential(10, (count, 1))).clip(-30, 60) * X + spread(4, 7, 6)
        )
    return local


def _splits(count: int, rng: np.random.Generator) -> np.ndarray:
    local = _drawn(count, rng)
    bow, roll, lean = rng.uniform((45, -50, -50), (170, 50, 50), (count, 3)).T[..., None]
    local[:, 0] = turn(bow * X) @ turn(lean * Z) @ turn(roll * Y)
    supporting = rng.choice([LEFT, RIGHT, 0], (count, 1), p=(0.45, 0.45, 0.1))
    reaching = np.flatnonzero(rng.random(count) < 0.7)
    arms = local[reaching]
    for side in (LEFT, RIGHT):
        angles = rng.uniform((-45, -20, -60, 0), (25, 50, 60, 70), (len(reaching), 4))
        angles[:, :1] = (angles[:, :1] + bow[reaching]).clip(max=165)
        limbs.bend_arm(arms, side, angles)
        forward, out, twist = rng.uniform((-15, -20, -20), (15, 35, 50), (count, 3)).T[..., None]
        under = np.where(supporting == side, 1, rng.uniform(-0.4, 0.5, (count, 1)))
        forward = (forward + under * bow).clip(-65, 150)
        out = (out - side * under * lean).clip(-35, 90)
        hip, knee, _, _ = limbs.LEGS[side]
        local[:, hip] = turn(-forward * X + side * out * Z) @ turn(side * twist * Y)
        local[:, knee] = turn(rng.exponential(22, (count, 1)).clip(max=120) * X)
    local[reaching, 12:] = arms[:, 12:]
    return local


def _acted(
    rest_joints: np.ndarray, count: int, rng: np.random.Generator, actions: Sequence[str]
) -> np.ndarray:
    """Moments of one action, loosened, some with arms that do something else."""
    motion = generate_motion(str(rng.choice(actions)), 5, rest_joints, int(rng.integers(1 << 31)))
    pose = motion.pose[rng.integers(len(motion.pose), size=count)].reshape(-1, 3)
    local = Rotation.from_rotvec(pose).as_matrix() @ turn(rng.normal(0, 3, pose.shape))
    local = local.reshape(count, 24, 3, 3)
    local[::2, 12:] = _drawn(count, rng)[::2, 12:]
    return local


def _collides(joints: np.ndarray) -> np.ndarray:
    def along(*chain: int) -> np.ndarray:
        starts, steps = joints[:, chain[:-1]], np.diff(joints[:, chain], axis=1)
        return np.concatenate([starts + share * steps for share in (0, 1 / 3, 2 / 3, 1)], axis=1)

    def within(metres: float, these: np.ndarray, those: np.ndarray) -> np.ndarray:
        return np.square(these[:, :, None] - those[:, None]).sum(-1).min(axis=(1, 2)) < metres**2

    trunk = np.concatenate([along(1, 13), along(2, 14), along(0, 9)], axis=1)
    head = joints[:, [15]] + 0.07 * unit(joints[:, [15]] - joints[:, [12]])
    forearms = np.concatenate([along(18, 20, 22), along(19, 21, 23)], axis=1)
    left_leg, right_leg = along(1, 4, 7, 10), along(2, 5, 8, 11)
    return (
        within(0.11, forearms, np.concatenate([trunk, head], axis=1))
        | within(0.08, forearms, np.concatenate([left_leg, right_leg], axis=1))
        | within(0.09, left_leg, right_leg)
        | within(0.13, joints[:, [4, 5, 7, 8]], trunk)
    )
