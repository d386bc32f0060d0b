"""The takes of a synthetic dataset: who does what, from which seeds."""

import zlib
from dataclasses import dataclass

import numpy as np

from phspd.benchmark.splits import SUBJECT_COUNTS, official_part
from phspd.benchmark.synthetic.settings import SynthesisSettings
from phspd.benchmark.tasks import Part
from phspd.simulation.actions import ACTION_GROUPS, ACTIONS

FREE = "free"
"""The group and the action of a take of unrelated poses, like PHSPD's free-style sequences."""

_TEST_ACTIONS = ("squatting", "drinking", "waving", "kicking", "boxing", "tennis")
_VALIDATION_ACTIONS = ("dumbbells", "jumping", "football")
PART_ACTIONS: dict[Part, tuple[str, ...]] = {
    "train": tuple(a for a in ACTIONS if a not in _TEST_ACTIONS + _VALIDATION_ACTIONS),
    "validation": _VALIDATION_ACTIONS,
    "test": _TEST_ACTIONS,
}
_FREE_EVERY: dict[Part, int] = {"train": 2, "validation": 4, "test": 4}


@dataclass(frozen=True)
class PlannedTake:
    settings: SynthesisSettings
    source: str
    subject_number: int
    number: int
    action: str

    @property
    def subject(self) -> str:
        return f"subject{self.subject_number:02d}"

    @property
    def name(self) -> str:
        return f"{self.source}_{self.subject}_take{self.number:03d}"

    @property
    def part(self) -> Part:
        return official_part(self.source, self.subject_number)

    @property
    def frames(self) -> int:
        return getattr(self.settings.size, self.part).frames

    @property
    def group(self) -> str:
        return next((g for g, actions in ACTION_GROUPS.items() if self.action in actions), FREE)

    @property
    def person_seed(self) -> int:
        return self._seed(self.source, self.subject)

    def seed(self, *purpose: object) -> int:
        """No two takes or purposes share one, and no order of work disturbs it."""
        return self._seed(self.name, *purpose)

    def rng(self, *purpose: object) -> np.random.Generator:
        return np.random.default_rng(self.seed(*purpose))

    def _seed(self, *words: object) -> int:
        entropy = [self.settings.seed, *(zlib.crc32(str(word).encode()) for word in words)]
        return int(np.random.default_rng(entropy).integers(2**53))


def plan_takes(settings: SynthesisSettings) -> list[PlannedTake]:
    takes, dealt = [], dict.fromkeys(PART_ACTIONS, 0)
    for source, subjects in SUBJECT_COUNTS.items():
        for subject in range(1, subjects + 1):
            part = official_part(source, subject)
            for number in range(getattr(settings.size, part).takes):
                action = _action(part, dealt[part])
                takes.append(PlannedTake(settings, source, subject, number, action))
                dealt[part] += 1
    return takes


def _action(part: Part, turn: int) -> str:
    """The part's actions in a ring, with a free take at every so many turns."""
    rounds, place = divmod(turn + 1, _FREE_EVERY[part])
    actions = PART_ACTIONS[part]
    return FREE if place == 0 else actions[(turn - rounds) % len(actions)]
