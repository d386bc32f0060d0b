"""What becomes of the files of takes that leave a dataset, or that change their name."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from phspd.annotation.building.planning import Plan
from phspd.annotation.building.shapes import shapes_folder
from phspd.annotation.building.state import STATE_FILE, SubjectShape, TakeState
from phspd.annotation.building.subjects import Subjects
from phspd.errors import PhspdError
from phspd.storage.dataset import layout
from phspd.storage.dataset.finishing import finish_dataset
from phspd.storage.dataset.records import Manifest, read_record
from phspd.storage.dataset.writer import is_intact

RETIRED_FOLDER = "retired"


def read_states(dataset: Path, earlier: Manifest | None) -> dict[Path, TakeState]:
    """By labels folder, for every take that was ever begun."""
    states = {}
    for folder in layout.labels_folders(dataset):
        with suppress(PhspdError):  # its take fails, and says why
            states[folder] = read_record(folder / STATE_FILE, TakeState)
    remembered = {state.pack.folder for state in states.values() if state.pack}
    for pack in earlier.takes if earlier else []:
        if pack.folder not in remembered:
            state = TakeState(take=pack.info.name, subject=pack.info.subject, pack=pack)
            states.setdefault(layout.labels_folder(dataset, state.take), state)
    return states


def follow_renames(plan: Plan, states: dict[Path, TakeState]) -> None:
    """A take that was moved or renamed keeps its labels and its review."""
    present = {*plan.jobs, *plan.skipped, *plan.withdrawn, *plan.failures}
    absent = {s.evidence_stamp: folder for folder, s in states.items() if s.take not in present}
    for job in plan.jobs.values():
        if not job.folder.exists() and (folder := absent.pop(job.evidence.times, None)):
            folder.rename(job.folder)
            state = states[job.folder] = states.pop(folder)
            state.take, state.subject = job.info.name, job.info.subject
            state.write(job.folder / STATE_FILE)


def erase_withdrawn(
    dataset: Path,
    earlier: Manifest | None,
    plan: Plan,
    states: dict[Path, TakeState],
    subjects: Subjects,
) -> set[str]:
    """Delete all that came from withdrawn subjects, and return the names of their takes.

    This comes before any long work, and also covers takes whose recordings are gone already.
    """
    packs = earlier.takes if earlier else []
    owners = {pack.info.name: pack.info.subject for pack in packs}
    owners |= {state.take: state.subject for state in states.values()} | plan.subjects
    gone = {take for take, subject in owners.items() if subjects.has_withdrawn(subject)}
    if earlier and any(pack.info.name in gone for pack in packs):
        rest = [pack for pack in packs if pack.info.name not in gone and is_intact(dataset, pack)]
        finish_dataset(dataset, rest, earlier.about, earlier.settings)
    for take in gone:
        plan.failures.pop(take, None)
        packed = (dataset / layout.TAKES_FOLDER).glob
        name = layout.slug(take)
        leftovers = [*packed(f".{name}.*"), *packed(f"{name}-{'[0-9a-f]' * 8}")]
        for folder in (*leftovers, layout.labels_folder(dataset, take)):
            if folder.exists():
                shutil.rmtree(folder)
    for file in list(shapes_folder(dataset).glob("[!.]*.json")):
        shape = SubjectShape.read(file)
        if subjects.has_withdrawn(shape.subject) or gone & set(shape.surveys):
            file.unlink()
    return gone


def retire(dataset: Path, states: Iterable[TakeState]) -> list[str]:
    """Move these takes' packs into `work`: with the recording lost, a pack may be the only copy."""
    retired = []
    for state in states:
        if state.pack and (folder := dataset / layout.TAKES_FOLDER / state.pack.folder).is_dir():
            home = layout.labels_folder(dataset, state.take)
            if not (home / STATE_FILE).exists():  # it tells a later withdrawal whose these are
                state.write(home / STATE_FILE)
            shutil.rmtree(home / RETIRED_FOLDER, ignore_errors=True)
            shutil.move(folder, home / RETIRED_FOLDER)
            retired.append(state.take)
    return retired


def bring_back(plan: Plan, states: dict[Path, TakeState]) -> None:
    """A take that returns, as when its disk is mounted again, need not be packed again."""
    for job in plan.jobs.values():
        retired, state = job.folder / RETIRED_FOLDER, states.get(job.folder)
        if retired.is_dir() and state and state.pack:
            target = job.dataset / layout.TAKES_FOLDER / state.pack.folder
            shutil.rmtree(target, ignore_errors=True)
            shutil.move(retired, target)
