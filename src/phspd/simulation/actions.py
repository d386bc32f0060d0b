"""Generated actions, after the slow, medium and fast groups that PHSPD's subjects performed."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from phspd.errors import PhspdError
from phspd.simulation.choreography import HANGING, RELAXED, SIDE_NAMES, Choreography
from phspd.simulation.limbs import LEFT, RIGHT
from phspd.simulation.motion import Motion

MAX_SECONDS = 3600.0
Arm = Sequence[float]
"""Degrees forward and out from hanging, of inward twist, and of bend at the elbow."""
GUARD: Arm = (42, 22, 22, 118)


def arms(side: int, this: Arm, other: Arm | None = None) -> dict[str, Arm]:
    """One side's arm, and the other's, which by default mirrors it."""
    return {f"{SIDE_NAMES[side]}_arm": this, f"{SIDE_NAMES[-side]}_arm": other or this}


def warming_up(c: Choreography) -> None:
    for _ in range(2):
        c.to(0.8, arms(LEFT, (62, 52, 78, 105)), spine=(4, 0, 0))
        c.to(0.7, arms(LEFT, (-15, 85, 0, 20)), spine=(-8, 0, 0))
    for side in (c.hand, -c.hand):
        c.to(1.1, arms(side, (15, 155, -55, 40), (0, 42, 45, 55)), spine=(0, 0, 28 * side))
    c.to(1.0, RELAXED, c.foot(c.hand, heel=35))
    c.to(0.5, c.foot(c.hand))


def dumbbells(c: Choreography) -> None:
    for side in (c.hand, -c.hand):
        c.to(1.0, arms(side, (12, 16, 0, 128), HANGING))
    for arm in [(10, 85, 0, 12), (10, 85, -80, 95), (15, 155, -80, 20), (10, 85, -80, 95), HANGING]:
        c.to(0.9, arms(LEFT, arm))


def squatting(c: Choreography) -> None:
    hips = (0, -c.rng.uniform(0.33, 0.48), -0.17)
    c.to(1.2, arms(LEFT, (115, 20, 20, 12)), hips=hips, pelvis=(24, 0, 0), spine=(15, 0, 0))
    c.to(0.3, head=(-20, 0, 0))
    c.to(1.1, RELAXED)


def drinking(c: Choreography) -> None:
    c.to(0.7, arms(c.hand, (15, 16, 20, 85), HANGING), head=(12, 0, 0))
    c.to(0.9, arms(c.hand, (62, 25, 35, 125), HANGING), head=(-10, 0, 0))
    c.to(1.0, arms(c.hand, (78, 35, 42, 120), HANGING), head=(-28, 0, 0), spine=(-6, 0, 0))
    c.to(1.0, RELAXED, hips=(c.rng.uniform(-0.05, 0.05), 0, 0))


def sitting(c: Choreography) -> None:
    seated, on_lap = c.sit_at(c.rng.uniform(0.42, 0.48)), (22, 16, 25, 58)
    rising = {"hips": (0, 0.6 * seated[1], -0.2), "pelvis": (25, 0, 0), "spine": (15, 0, 0)}
    c.to(0.7, rising, arms(LEFT, (45, 20, 20, 35)))
    c.to(0.6, arms(LEFT, on_lap), hips=seated, pelvis=(-8, 0, 0), spine=(12, 0, 0))
    reading, driving, phoning = (22, 16, 28, 100), (62, 16, 20, 42), (50, 35, 10, 138)
    for pair in c.rng.permutation([(reading, reading), (driving, driving), (phoning, on_lap)]):
        c.to(0.9, arms(c.hand, *pair.tolist()), head=c.rng.uniform(-20, 20, 3) * [1, 1.5, 0.3])
        c.to(0.8, spine=(12, c.rng.uniform(-15, 15), 0))
    c.to(0.7, rising, arms(LEFT, (45, 20, 20, 35)))
    c.to(0.7, RELAXED)


def lying(c: Choreography) -> None:
    reaching = arms(LEFT, (90, 25, 20, 20))
    crouched = {"hips": (0, -0.5, -0.12), "pelvis": (15, 0, 0), "spine": (30, 0, 0)}
    seated = {"hips": c.hips_at(0.13, -0.48), "pelvis": (-35, 0, 0), "spine": (35, 0, 0)}
    if len(c.times) == 1:
        # Start at the edge, so as to lie across the middle.
        heading = np.radians(c.now["place"][2])
        c.now["place"][:2] = 0.55 * np.sin(heading), 0.55 * np.cos(heading)
        c.now.update(c.feet())
    c.to(0.9, crouched, reaching)
    c.to(0.7, seated)
    c.to(1.0, arms(LEFT, (12, 30, 0, 20)), pelvis=(-86, 0, 0), spine=(3, 0, 0), head=(8, 0, 0))
    for side in (c.hand, -c.hand):
        c.to(0.9, c.foot(side, 0.1, 0.5, -50), arms(side, (85, 20, 0, 20), (12, 30, 0, 20)))
        c.to(0.9, c.foot(side))
    c.to(1.1, seated, reaching)
    c.to(0.8, crouched)
    c.to(0.9, RELAXED)


def _circle(c: Choreography, seconds: float, stride: float, swing: float, bounce: float) -> None:
    """Two steps round a circle about the origin, leaving the floor if there is a `bounce`."""
    radius, way = 0.6, c.hand
    advance = way * np.degrees(stride * c.scale / radius)

    def place(heading: float) -> np.ndarray:
        angle = np.radians(heading)
        return np.array([-way * radius * np.cos(angle), way * radius * np.sin(angle), heading])

    if len(c.times) == 1:
        c.now["place"] = place(c.rng.uniform(0, 360))
        c.now.update(c.feet())
    elbow = 90 if bounce else 22
    for side in (LEFT, RIGHT):
        heading, stance = c.now["place"][2], f"{SIDE_NAMES[-side]}_foot"
        passing, landing = place(heading + advance / 2), place(heading + advance)
        planted = c.now[stance] * [1, 0, 1, 1, 0]
        swung = c.foot(side, -0.05, 0.06 + 4 * bounce, 28, -0.03, passing)
        c.to(
            seconds / 2,
            swung,
            {stance: planted},
            arms(side, (0, 17, 12, elbow)),
            place=passing,
            hips=(-0.02 * side, -bounce, 0),
            pelvis=(100 * bounce, 0, 0),
            spine=(4, 0, 0),
        )
        landed = c.foot(side, lift=bounce, out=-0.03, place=place(heading + 1.5 * advance))
        pushing = {stance: planted + np.array([0, bounce, 0, 0, 28])}
        c.to(
            seconds / 2,
            landed,
            pushing,
            arms(side, (-swing, 24, 0, elbow), (swing, 17, 15, elbow + 10)),
            place=landing,
            hips=(0, bounce / 2, 0),
            spine=(4, 0.3 * swing * side, 0),
        )


def jumping(c: Choreography) -> None:
    height, low = c.rng.uniform(0.15, 0.3), {"hips": (0, -0.2, -0.08), "pelvis": (22, 0, 0)}
    c.to(0.45, low, arms(LEFT, (-35, 20, 0, 20)), spine=(12, 0, 0))
    c.to(0.2, RELAXED, c.feet(heel=35), arms(LEFT, (70, 30, 0, 35)), hips=(0, 0.05, 0))
    rise = np.sqrt(2 * height / 9.81)
    c.to(rise, c.feet(lift=height, heel=35), arms(LEFT, (135, 45, 0, 20)), hips=(0, height, 0))
    c.to(rise, c.feet(heel=25), arms(LEFT, (65, 35, 0, 30)), hips=(0, 0.02, 0))
    c.to(0.18, low, c.feet(), arms(LEFT, (30, 25, 0, 40)))
    c.to(0.45, RELAXED)


def waving(c: Choreography) -> None:
    both = c.rng.random() < 0.5
    for index, arm in enumerate([(20, 105, -75, 35), (20, 125, -75, 85)] * 3):
        c.to(0.35 if index else 0.7, arms(c.hand, arm, arm if both else HANGING))
    c.to(0.8, RELAXED)


def _kick(c: Choreography, side: int, seconds: float, height: float) -> None:
    c.to(
        0.4,
        c.foot(side, -0.4, 0.2, 70),
        arms(side, (20, 30, 0, 35), (-10, 45, 0, 25)),
        hips=(-0.09 * side, -0.03, 0),
        pelvis=(8, 0, 0),
    )
    c.to(seconds / 2, c.foot(side, 0.1, 0.12, 30))
    c.to(
        seconds / 2,
        c.foot(side, 0.62, height, -35),
        pelvis=(-16, 0, 0),
        spine=(14, 15 * side, 0),
        **arms(side, (-25, 35, 0, 25), (45, 50, 20, 35)),
    )
    c.to(0.3, c.foot(side, 0.2, 0.18, 10))
    c.to(0.3, RELAXED, c.foot(side))


def kicking(c: Choreography) -> None:
    for side in (c.hand, -c.hand):
        _kick(c, side, 0.5, c.rng.uniform(0.45, 0.75))


def football(c: Choreography) -> None:
    _kick(c, c.hand, 0.24, c.rng.uniform(0.35, 0.6))


def turning(c: Choreography) -> None:
    place = c.now["place"] + [0, 0, c.hand * c.rng.uniform(40, 55)]
    arm = (10, c.rng.uniform(16, 60), 10, 25)
    c.step(0.4, c.foot(c.hand, place=place), place=(place + c.now["place"]) / 2)
    c.step(0.4, c.foot(-c.hand, place=place), place=place, **arms(LEFT, arm))


def _stagger(c: Choreography) -> None:
    """Start with the weaker side's foot in front."""
    if len(c.times) == 1:
        c.now.update(c.foot(-c.hand, 0.2, out=0.03) | c.foot(c.hand, -0.2, out=0.05))


def boxing(c: Choreography) -> None:
    _stagger(c)
    guard = arms(LEFT, GUARD) | {"hips": (0, -0.07, 0), "pelvis": (5, 0, 0), "spine": (8, 0, 0)}
    straight, hook, uppercut = (92, 22, 50, 8), (85, 40, 80, 80), (92, 18, 15, 85)
    c.to(0.3, guard)
    for side in (-c.hand, c.hand, c.rng.choice([LEFT, RIGHT])):
        punch = (straight, straight, hook, uppercut)[c.rng.integers(4) if side != -c.hand else 0]
        c.to(
            0.15,
            arms(side, punch, GUARD),
            hips=(0, -0.08, 0.06),
            pelvis=(5, -14 * side, 0),
            spine=(10, -22 * side, 0),
            head=(0, 25 * side, 0),
        )
        c.to(0.26, guard, head=(5, 0, 0))


def _swing(c: Choreography, back: Arm, strike: Arm, through: Arm) -> None:
    """Wind up, then throw or hit with the whole trunk."""
    _stagger(c)
    side = c.hand
    c.to(
        0.7,
        arms(side, back, (70, 40, 20, 25)),
        hips=(0, -0.06, -0.08),
        pelvis=(0, 22 * side, 0),
        spine=(-8, 30 * side, 0),
        head=(0, -40 * side, 0),
    )
    c.to(0.2, RELAXED, arms(side, strike, (20, 30, 10, 70)), hips=(0, -0.04, 0.03))
    c.to(
        0.2,
        arms(side, through, (-20, 25, 10, 60)),
        hips=(0, -0.08, 0.1),
        pelvis=(10, -15 * side, 0),
        spine=(14, -25 * side, 0),
    )
    c.to(0.6, RELAXED, hips=(0, -0.04, 0))


def basketball(c: Choreography) -> None:
    for bend in (75, 25, 75, 25):
        c.to(
            0.2,
            arms(c.hand, (35, 28, 10, bend), (30, 25, 20, 60)),
            hips=(0, -0.14, -0.06),
            pelvis=(18, 0, 0),
        )
    c.to(0.35, arms(LEFT, (50, 22, 20, 110)), hips=(0, -0.2, -0.06), pelvis=(12, 0, 0))
    c.to(0.22, RELAXED, c.feet(heel=35), arms(LEFT, (110, 25, 10, 100)), hips=(0, 0.05, 0))
    c.to(
        0.18,
        c.feet(lift=0.16, heel=35),
        arms(c.hand, (148, 22, 0, 10), (130, 28, 10, 45)),
        hips=(0, 0.2, 0),
        head=(-20, 0, 0),
    )
    c.to(0.18, c.feet(heel=25), hips=(0, 0.02, 0))
    c.to(0.4, RELAXED, c.feet(), hips=(0, -0.1, -0.03))


_GROUPS: dict[str, dict[str, Callable[[Choreography], None]]] = {
    "slow": {
        "warming_up": warming_up,
        "dumbbells": dumbbells,
        "squatting": squatting,
        "drinking": drinking,
        "sitting": sitting,
        "lying": lying,
    },
    "medium": {
        "walking": partial(_circle, seconds=0.58, stride=0.42, swing=18, bounce=0),
        "jogging": partial(_circle, seconds=0.38, stride=0.42, swing=25, bounce=0.035),
        "jumping": jumping,
        "waving": waving,
        "kicking": kicking,
        "turning": turning,
    },
    "fast": {
        "boxing": boxing,
        "running": partial(_circle, seconds=0.29, stride=0.52, swing=45, bounce=0.06),
        "javelin": partial(
            _swing, back=(-25, 85, -70, 40), strike=(95, 90, -40, 50), through=(65, 18, 45, 15)
        ),
        "basketball": basketball,
        "football": football,
        "tennis": partial(
            _swing, back=(-35, 60, -20, 25), strike=(45, 45, 0, 20), through=(90, 15, 60, 75)
        ),
        "badminton": partial(
            _swing, back=(0, 115, -85, 110), strike=(115, 100, -20, 10), through=(55, 20, 40, 15)
        ),
    },
}
_ACTIONS = {name: action for group in _GROUPS.values() for name, action in group.items()}
ACTION_GROUPS = {speed: tuple(group) for speed, group in _GROUPS.items()}
ACTIONS = tuple(_ACTIONS)


def generate_motion(action: str, seconds: float, rest_joints: np.ndarray, seed: int = 0) -> Motion:
    """One of `ACTIONS`, repeated for `seconds` by a body with these (24, 3) joints at rest."""
    if action not in _ACTIONS:
        raise PhspdError(f"There is no action '{action}'. Choose from: {', '.join(ACTIONS)}.")
    if not 0 < seconds <= MAX_SECONDS:
        raise PhspdError(f"A motion of {seconds} s is out of range. Ask for up to {MAX_SECONDS:g}.")
    choreography = Choreography(rest_joints, np.random.default_rng(seed))
    start = choreography.rng.uniform(0.3, 0.7)  # so that even a short take is in mid-action
    while choreography.times[-1] < start + seconds + 0.1:
        _ACTIONS[action](choreography)
    return choreography.perform(start, seconds)
