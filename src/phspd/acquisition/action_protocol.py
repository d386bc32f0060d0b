"""The takes that each of PHSPD's subjects performed (Zou et al., supplement, tables I and II)."""

import random
import re
from dataclasses import dataclass

from phspd.errors import PhspdError

REPETITIONS = 4
GROUPS = {
    "v1": (
        "warming up, walking, running, jumping, drinking, lifting dumbbells",
        "sitting, eating, driving, reading, phoning, waiting",
        "presenting, boxing, posing, throwing, greeting, hugging, shaking hands",
    ),
    "v2": (
        "jumping, jogging, waving hands, kicking legs, walking",
        "boxing, javelin, fast running, shooting basketball, kicking football, playing tennis, "
        "playing badminton",
        "warming up elbows, warming up wrists and ankles, warming up the chest, lifting dumbbells, "
        "squatting down, drinking water",
    ),
}


@dataclass(frozen=True)
class Step:
    name: str
    group: int
    repetition: int
    actions: tuple[str, ...]


def protocol_steps(protocol: str, subject: str) -> list[Step]:
    """Each group four times, its actions shuffled; v1 ends with free motion.

    The order depends only on the take's name, so a redo repeats it.
    """
    if not re.fullmatch(r"\w[\w -]{0,59}", subject):
        raise PhspdError(
            "--protocol names its takes after the subject. Give --subject, in letters, digits, "
            "- and _."
        )
    steps = []
    for group, text in enumerate(GROUPS[protocol], start=1):
        for repetition in range(1, REPETITIONS + 1):
            name, actions = f"{subject}_group{group}_time{repetition}", text.split(", ")
            random.Random(name).shuffle(actions)
            steps.append(Step(name, group, repetition, tuple(actions)))
    if protocol == "v1":
        steps.append(Step(f"{subject}_group4_time1", 4, 1, ("free motion",)))
    return steps
