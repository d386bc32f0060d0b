"""Which takes to build, and with what. Nothing here reads an image or writes a file."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from msgspec.structs import replace as with_fields

from phspd.annotation.building.inputs import (
    Stamp,
    TakeSource,
    evidence_files,
    image_files,
    stamp_of,
)
from phspd.annotation.building.settings import BuildSettings, ColorViews
from phspd.annotation.building.subjects import Subjects, subject_key
from phspd.annotation.building.workers import Failure, attempt
from phspd.annotation.normals.settings import NormalSettings
from phspd.annotation.settings import AnnotationSettings
from phspd.errors import PhspdError
from phspd.progress import progress
from phspd.storage.dataset.checksums import describe_file
from phspd.storage.dataset.layout import labels_folder
from phspd.storage.dataset.records import TakeInfo, digest_of
from phspd.storage.finding import FoundTake, find_takes
from phspd.storage.frame_files import child
from phspd.storage.phspd_layout import describe_sequence
from phspd.storage.rig_file import rig_to_json
from phspd.storage.take import choose_name
from phspd.storage.take_metadata import METADATA_FILE, read_metadata


@dataclass(frozen=True)
class TakeJob:
    dataset: Path
    source: TakeSource
    info: TakeInfo
    annotation: AnnotationSettings
    normals: NormalSettings
    color: ColorViews
    fitting: str
    """A digest of the body and of the settings that decide the labels, apart from the shape."""
    rig: str
    evidence: Stamp
    images: Stamp

    @property
    def folder(self) -> Path:
        return labels_folder(self.dataset, self.info.name)


@dataclass
class Plan:
    """Every take that was found is in one of the first four, by its name in the dataset."""

    jobs: dict[str, TakeJob] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    withdrawn: list[str] = field(default_factory=list)
    failures: dict[str, Failure] = field(default_factory=dict)
    subjects: dict[str, str] = field(default_factory=dict)
    """Whose each take is, where that is known."""


def plan_build(
    takes: Path, dataset: Path, settings: BuildSettings, subjects: Subjects, show_progress: bool
) -> Plan:
    found = find_takes(takes)
    if not found:
        raise PhspdError(f"{takes} holds no takes. Give a folder of takes or a PHSPD root.")
    if settings.names is not None:
        keys = [take.key for take in found]
        found = [found[i] for i in sorted({choose_name(takes, keys, n) for n in settings.names})]
    plan = Plan()
    add = partial(_add, plan, dataset, settings, subjects, cache(_body_digest))
    with progress("Looking for changes", len(found), show_progress) as advance:
        for take in found:
            if (failure := attempt(add, take)) is not None:
                plan.failures[take.key] = failure
            advance(1)
    _spell_subjects_alike(plan)
    return plan


def _add(
    plan: Plan,
    dataset: Path,
    settings: BuildSettings,
    subjects: Subjects,
    body_digest: Callable[[Path | None], str],
    found: FoundTake,
) -> None:
    source = TakeSource(found.path, found.name, settings.rig, settings.devices)
    try:
        take = source.open()
    except PhspdError:
        # An aborted take is often broken, and a withdrawn subject's must not be reported.
        if _leaves_out(plan, found, _bare_metadata(found), subjects):
            return
        raise
    plan.subjects[found.key] = found.key  # a take that names nobody is its own subject
    if _leaves_out(plan, found, take.metadata, subjects):
        return
    if any("\ud800" <= character <= "\udfff" for character in f"{found.path}{found.name}"):
        raise PhspdError(f"The name of {found.path} is not in UTF-8. Rename it.")
    subject = subjects[plan.subjects[found.key]]
    if subject.consent == "unknown":
        raise PhspdError(
            f"{subjects.path} gives no consent for its subject '{subject.name}'. Add yes, blur or "
            f"withdrawn there, or correct the subject in {METADATA_FILE}."
        )
    take.require_calibration()

    blur = bool(settings.blur_faces) or subject.consent == "blur"
    annotation = replace(settings.annotation, body=subject.body or settings.annotation.body)
    wanted = annotation.frames
    info = TakeInfo(
        name=found.key,
        subject=plan.subjects[found.key],
        source="" if found.name is None else "v1",
        group=str(take.metadata.get("group", "")),
        action=str(take.metadata.get("action", "")),
        gender=subject.gender,
        raw_frames=sum(wanted is None or frame in wanted for frame in take.frames.tolist()),
        faces_blurred=blur,
    )
    choices = annotation.recipe, annotation.keypoints, str(wanted), sorted(settings.devices or ())
    plan.jobs[found.key] = TakeJob(
        dataset,
        source,
        info,
        replace(annotation, pictures=0) if blur else annotation,
        settings.normals,
        settings.color,
        fitting=digest_of(choices, body_digest(annotation.body)),
        rig=digest_of(rig_to_json(take.rig)),
        evidence=stamp_of(evidence_files(take, annotation.keypoints == "openpose")),
        images=stamp_of(image_files(take)),
    )


def _leaves_out(plan: Plan, found: FoundTake, metadata: dict, subjects: Subjects) -> bool:
    named = describe_sequence(found.key.rpartition("/")[2]).get("subject")
    if subject := metadata.get("subject") or named:
        plan.subjects[found.key] = str(subject)
    if subjects.has_withdrawn(plan.subjects.get(found.key, found.key)):
        plan.withdrawn.append(found.key)
    elif metadata.get("status", "complete") != "complete":
        plan.skipped[found.key] = f"it was {metadata['status']}"
    elif "uncollected" in metadata:
        plan.skipped[found.key] = (
            f"files are still on {metadata['uncollected']}; run `phspd collect` on it"
        )
    else:
        return False
    return True


def _bare_metadata(found: FoundTake) -> dict:
    with suppress(PhspdError):
        return read_metadata(child(found.path, METADATA_FILE))
    return {}


def _spell_subjects_alike(plan: Plan) -> None:
    """S01 and s1 are one person, who must not end up on both sides of a split."""
    spellings: dict[str, str] = {}
    for name, job in plan.jobs.items():
        subject = spellings.setdefault(subject_key(job.info.subject), job.info.subject)
        plan.jobs[name] = replace(job, info=with_fields(job.info, subject=subject))


def _body_digest(path: Path | None) -> str:
    if path is not None and not path.is_file():
        raise PhspdError(f"There is no body file {path}. Correct --body or the subjects table.")
    return "open" if path is None else describe_file(path).sha256
