"""One shape for each subject: the mean of quick surveys of a few of their takes.

A shape is kept once it is settled, since changing it would redo every take of the subject. Takes
that come or go later leave it alone; it is measured again when a take behind it is altered.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from pathlib import Path

import numpy as np

from phspd.annotation.building.planning import Plan, TakeJob
from phspd.annotation.building.state import SubjectShape, Survey
from phspd.annotation.building.subjects import subject_key
from phspd.annotation.building.workers import Failure, Workers
from phspd.progress import progress
from phspd.storage.dataset.layout import WORK_FOLDER, slug
from phspd.storage.dataset.records import digest_of

SURVEYED_TAKES = 4
SAME_SHAPE_M = 0.002


@dataclass
class _Person:
    jobs: dict[str, TakeJob]
    file: Path
    shape: SubjectShape
    stale: list[TakeJob]
    """Surveyed before, and altered since."""
    changed: bool
    failures: dict[str, Failure] = field(default_factory=dict)

    def next_surveys(self) -> list[TakeJob]:
        if self.stale:
            stale, self.stale = self.stale, []
            return stale
        untried = [job for name, job in self.jobs.items() if name not in self.failures]
        if self.shape.surveys or not untried:
            return []
        places = np.linspace(0, len(untried) - 1, min(SURVEYED_TAKES, len(untried))).round()
        return [untried[int(place)] for place in places]


def shapes_folder(dataset: Path) -> Path:
    return dataset / WORK_FOLDER / "shapes"


def give_shapes(plan: Plan, workers: Workers, show_progress: bool) -> None:
    """Set each job's betas. A subject whose takes all fail the survey moves to the failures."""
    by_subject = defaultdict(list)
    for job in plan.jobs.values():
        by_subject[_person_key(job)].append(job)
    people = {key: _recall(key, jobs, plan) for key, jobs in by_subject.items()}

    while batch := [job for person in people.values() for job in person.next_surveys()]:
        with progress("Measuring subjects", len(batch), show_progress) as advance:
            for job, result in workers.run(survey_take, batch):
                person = people[_person_key(job)]
                if isinstance(result, Failure):
                    person.failures[job.info.name] = result
                else:
                    person.shape.surveys[job.info.name] = Survey(_stamp(job), result)
                    person.changed = True
                advance(1)

    for person in people.values():
        if not person.shape.surveys:
            plan.failures |= person.failures
            for name in person.jobs:
                del plan.jobs[name]
            continue
        if person.changed:
            _settle(person)
        betas = tuple(person.shape.betas or ())
        for name, job in person.jobs.items():
            plan.jobs[name] = replace(job, annotation=replace(job.annotation, betas=betas))


def survey_take(job: TakeJob) -> list[float]:
    from phspd.annotation.recipes.survey import subject_shape

    betas = subject_shape(job.source.open(), job.annotation, job.folder / "keypoints")
    return [float(value) for value in betas]


def _person_key(job: TakeJob) -> str:
    return "-".join(filter(None, (job.info.source, subject_key(job.info.subject))))


def _stamp(job: TakeJob) -> str:
    return digest_of(job.evidence.times, job.rig)


def _recall(key: str, jobs: Iterable[TakeJob], plan: Plan) -> _Person:
    by_name = {job.info.name: job for job in jobs}
    first = next(iter(by_name.values()))
    file = shapes_folder(first.dataset) / f"{slug(key)}.json"
    shape, subject = SubjectShape.read(file), first.info.subject
    if shape.settings != first.fitting:
        shape = SubjectShape(subject=subject, settings=first.fitting)
    stale = [
        by_name[name]
        for name, survey in shape.surveys.items()
        if name in by_name and survey.stamp != _stamp(by_name[name])
    ]
    someone_elses = [
        name
        for name in shape.surveys
        if subject_key(plan.subjects.get(name, subject)) != subject_key(subject)
    ]
    for name in (*(job.info.name for job in stale), *someone_elses):
        del shape.surveys[name]
    # A take that has only broken says nothing new about the person.
    return _Person(by_name, file, shape, stale, changed=bool(someone_elses))


def _settle(person: _Person) -> None:
    shape = person.shape
    surveyed = (shape.surveys[name].betas for name in sorted(shape.surveys))
    betas = np.mean(list(zip_longest(*surveyed, fillvalue=0.0)), axis=1)
    body = next(iter(person.jobs.values())).annotation.body
    if shape.betas is None or _distance(body, shape.betas, betas.tolist()) > SAME_SHAPE_M:
        shape.betas = betas.round(5).tolist()
    shape.write(person.file)


def _distance(body: Path | None, first: list[float], second: list[float]) -> float:
    """The mean distance between two shapes' vertices. Betas that one lacks are zero."""
    change = np.array([a - b for a, b in zip_longest(first, second, fillvalue=0.0)])
    if np.allclose(change, 0, atol=1e-4):
        return 0.0
    from phspd.body.loading import load_body  # torch takes longer to import than a rerun lasts

    directions = load_body(body).mesh.shapedirs[..., : len(change)].numpy()
    return float(np.linalg.norm(directions @ change, axis=1).mean())
