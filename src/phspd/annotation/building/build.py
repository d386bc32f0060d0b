"""Build a dataset from every take under a folder, or bring one up to date."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from phspd.annotation.building import housekeeping
from phspd.annotation.building.planning import Plan, plan_build
from phspd.annotation.building.report import BuildReport, failures_file, record_failures
from phspd.annotation.building.settings import BuildSettings, Compute
from phspd.annotation.building.shapes import give_shapes
from phspd.annotation.building.state import STATE_FILE, BuildState, TakeState
from phspd.annotation.building.subjects import SUBJECTS_FILE, Subjects, read_subjects, subject_key
from phspd.annotation.building.take_job import build_take, finished_pack
from phspd.annotation.building.workers import Failure, Workers, open_workers
from phspd.errors import PhspdError
from phspd.files import read_text, require_exists
from phspd.progress import progress
from phspd.storage.dataset import layout
from phspd.storage.dataset.finishing import finish_dataset
from phspd.storage.dataset.records import About, Manifest, Pack, read_manifest
from phspd.storage.frame_files import child
from phspd.storage.tables import MAX_FRAME

ABOUT_FILE = "about.toml"


def build_dataset(
    takes: Path | str,
    out: Path | str,
    settings: BuildSettings | None = None,
    compute: Compute | None = None,
    show_progress: bool = False,
) -> BuildReport:
    """Takes that fail are in the report, and the dataset is made of the rest.

    Local workers import the calling script again, so call this under `if __name__ == "__main__"`.
    """
    takes, out = Path(takes).absolute(), Path(out).absolute()
    settings = _with_absolute_paths(settings or BuildSettings())
    require_exists(takes)
    with layout.writing_dataset(out, "build"):
        earlier = _earlier_manifest(out)
        about = _about(settings.about, takes, earlier)
        settings, subjects = _protections(out, takes, settings)
        plan = plan_build(takes, out, settings, subjects, show_progress)
        _check_given_shape(plan, settings)

        states = housekeeping.read_states(out, earlier)
        housekeeping.follow_renames(plan, states)
        housekeeping.bring_back(plan, states)
        if withdrawn := housekeeping.erase_withdrawn(out, earlier, plan, states, subjects):
            failures_file(out).unlink(missing_ok=True)
        with open_workers(compute or Compute()) as workers:
            if settings.annotation.betas is None and settings.annotation.recipe == "tuned":
                give_shapes(plan, workers, show_progress)
            packs, built = _build_takes(plan, workers, show_progress)

        failures = record_failures(out, plan.failures)
        notes = [*_subject_notes(plan, subjects, withdrawn), *_take_notes(out, built)]
        if earlier and failures and not packs:  # more likely a mistyped option than lost takes
            manifest = read_manifest(out)
            notes.append("No take could be built, so the dataset is left as it was.")
        else:
            accounted = {*packs, *plan.skipped, *withdrawn}
            lost = (state for state in states.values() if state.take not in accounted)
            for take in housekeeping.retire(out, lost):
                kept = layout.labels_folder(out, take)
                notes.append(f"{take} has left the dataset. Its files are kept in {kept}.")
            manifest = finish_dataset(out, packs.values(), about, _described(settings))
        return BuildReport(manifest, built, failures, plan.skipped, notes, len(packs) - len(built))


def _build_takes(
    plan: Plan, workers: Workers, show_progress: bool
) -> tuple[dict[str, Pack], list[str]]:
    packs = {name: pack for name, job in plan.jobs.items() if (pack := finished_pack(job))}
    waiting = [job for name, job in plan.jobs.items() if name not in packs]
    waiting.sort(key=lambda job: -(job.info.raw_frames or 0))  # so that no long take ends alone
    built = []
    with progress("Building takes", len(waiting), show_progress) as advance:
        for job, result in workers.run(build_take, waiting):
            if isinstance(result, Failure):
                plan.failures[job.info.name] = result
            else:
                packs[job.info.name] = result
                built.append(job.info.name)
            advance(1)
    return packs, sorted(built)


def _with_absolute_paths(settings: BuildSettings) -> BuildSettings:
    """Workers on other machines start in other folders."""

    def absolute(path: Path | None) -> Path | None:
        if path is None:
            return None
        require_exists(path)
        return path.absolute()

    given = settings.annotation
    annotation = replace(
        given, body=absolute(given.body), openpose_models=absolute(given.openpose_models)
    )
    paths: dict[str, Any] = {
        n: absolute(getattr(settings, n)) for n in ("rig", "subjects", "about")
    }
    return replace(settings, annotation=annotation, **paths)


def _earlier_manifest(out: Path) -> Manifest | None:
    with suppress(PhspdError):  # it is written again from the takes' own records
        return read_manifest(out)
    return None


def _about(given: Path | None, takes: Path, earlier: Manifest | None) -> About:
    path = given or child(takes, ABOUT_FILE)
    if not path.exists():
        return earlier.about if earlier else About()
    try:
        return msgspec.toml.decode(read_text(path), type=About)
    except msgspec.DecodeError as error:
        fields = ", ".join(About.__struct_fields__)
        raise PhspdError(
            f'{path}: {error}. Write lines like name = "...", for {fields}.'
        ) from error


def _protections(out: Path, takes: Path, settings: BuildSettings) -> tuple[BuildSettings, Subjects]:
    """Leaving out an option must not bring back a withdrawn subject, or uncover faces."""
    file = out / layout.WORK_FOLDER / STATE_FILE
    last = BuildState.read(file)
    tables = (settings.subjects, last.subjects and Path(last.subjects), child(takes, SUBJECTS_FILE))
    table = next((path for path in tables if path and path.is_file()), None)
    if table is None and (missing := settings.subjects or last.subjects):
        raise PhspdError(
            f"The subjects table {missing} is not there, and it says who may be in this dataset. "
            "Give its new place with --subjects."
        )
    subjects = Subjects() if table is None else read_subjects(table)
    blur = last.blur_faces if settings.blur_faces is None else settings.blur_faces
    BuildState(subjects=None if table is None else str(table), blur_faces=blur).write(file)
    return replace(settings, blur_faces=blur), subjects


def _check_given_shape(plan: Plan, settings: BuildSettings) -> None:
    people = {job.info.subject for job in plan.jobs.values()}
    bodies = {settings.annotation.body, *(job.annotation.body for job in plan.jobs.values())}
    if settings.annotation.betas is not None and (len(people) > 1 or len(bodies) > 1):
        raise PhspdError(
            "--shape is one person's, on the body given with --body, but these takes have several "
            "subjects or another body. Leave it out, and each subject's shape is measured."
        )


def _described(settings: BuildSettings) -> dict[str, Any]:
    """For the published dataset, so without paths."""
    annotation, frames = settings.annotation, settings.annotation.frames
    measured = "one for each subject" if annotation.recipe == "tuned" else "one for each frame"
    return {
        "recipe": annotation.recipe,
        "keypoints": annotation.keypoints or "files where a take has them, else depth",
        "shape": measured if annotation.betas is None or annotation.recipe != "tuned" else "given",
        "frames": "all"
        if frames is None
        else f"{frames.start}:{frames.stop if frames.stop <= MAX_FRAME else ''}",
        "devices": ",".join(settings.devices or ["all"]),
        "rig": "each take's own" if settings.rig is None else "given",
        "normals": settings.normals.recipe,
        "neighbours": settings.normals.neighbours,
        "align": settings.normals.align,
        "color": settings.color,
        "blur_faces": settings.blur_faces,
    }


def _subject_notes(plan: Plan, subjects: Subjects, withdrawn: set[str]) -> list[str]:
    notes = [f"Takes of withdrawn subjects left out: {len(withdrawn)}."] if withdrawn else []
    known = {subject_key(name) for name in plan.subjects.values()}
    unmatched = [row.name for key, row in subjects.rows.items() if key not in known]
    if unmatched:
        notes.append(f"{subjects.path} lists subjects with no take: {', '.join(unmatched)}.")
    return notes


def _take_notes(out: Path, built: list[str]) -> list[str]:
    notes = []
    for name in built:
        file = layout.labels_folder(out, name) / STATE_FILE
        if own := TakeState.read(file).notes:
            more = f" (and {len(own) - 1} more in {file})" if len(own) > 1 else ""
            notes.append(f"{name}: {own[0]}{more}")
    return notes
