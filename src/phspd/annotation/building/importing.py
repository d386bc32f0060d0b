"""Import PHSPD v1, or the authors' training copy, with the labels that they published."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from phspd.annotation.building.inputs import stamp_of
from phspd.annotation.building.report import BuildReport, record_failures
from phspd.annotation.building.settings import ColorViews, Compute
from phspd.annotation.building.state import TakeState
from phspd.annotation.building.workers import Failure, open_workers
from phspd.errors import PhspdError
from phspd.progress import progress
from phspd.storage import phspd_layout
from phspd.storage.dataset import layout
from phspd.storage.dataset.checksums import describe_file
from phspd.storage.dataset.finishing import finish_dataset
from phspd.storage.dataset.records import About, Pack, TakeInfo, digest_of
from phspd.storage.dataset.writer import is_intact
from phspd.storage.frame_files import child, files_with_suffix, visible_names
from phspd.storage.training_copy import LABELS_FOLDER, training_copies

ABOUT = About(
    name="PHSPD",
    description="The Polarization Human Shape and Pose Dataset, repacked.",
    creator="Shihao Zou and co-authors",
    license="The terms under which its authors supplied it",
    url="https://github.com/JimmyZou/PolarHumanPoseShape",
    labels="The labels are those that its authors fitted and published.",
)


@dataclass(frozen=True)
class ImportJob:
    dataset: Path
    root: Path
    sequence: str
    is_training_copy: bool
    info: TakeInfo
    bodies: tuple[Path, ...]
    color: ColorViews
    digest: str

    @property
    def state_file(self) -> Path:
        return _states_folder(self.dataset) / f"{layout.slug(self.info.name)}.json"


def import_dataset(
    source: Path | str,
    out: Path | str,
    bodies: Iterable[Path] = (),
    color: ColorViews = "all",
    compute: Compute | None = None,
    show_progress: bool = False,
) -> BuildReport:
    """Sequences are added to those imported before, and replace any of the same name.

    `bodies` are SMPL files, of which each sequence takes the one that reproduces its joints.
    """
    source, out = Path(source).absolute(), Path(out).absolute()
    jobs, skipped = _find_jobs(source, out, tuple(path.absolute() for path in bodies), color)
    with layout.writing_dataset(out, "dataset import"):
        waiting = [job for job in jobs if not _is_current(job)]
        failures, built = {}, []
        with (
            open_workers(compute or Compute()) as workers,
            progress("Importing", len(waiting), show_progress) as advance,
        ):
            for job, result in workers.run(import_sequence, waiting):
                if isinstance(result, Failure):
                    failures[job.info.name] = result
                else:
                    built.append(job.info.name)
                advance(1)
        states = map(TakeState.read, files_with_suffix(_states_folder(out), ".json"))
        packs, notes = [], []
        for state in states:
            if state.pack is not None and is_intact(out, state.pack):
                packs.append(state.pack)
            if state.take in built and state.notes:
                notes.append(
                    f"{state.take}: {len(state.notes)} problems, such as: {state.notes[0]}"
                )
        manifest = finish_dataset(out, packs, ABOUT, {"labels": "published", "color": color})
        failed, current = record_failures(out, failures), len(jobs) - len(waiting)
        return BuildReport(manifest, sorted(built), failed, skipped, notes, current)


def import_sequence(job: ImportJob) -> Pack:
    from phspd.annotation.building.published import pack_training_sequence, pack_v1_sequence

    pack_sequence = pack_training_sequence if job.is_training_copy else pack_v1_sequence
    pack, notes = pack_sequence(
        job.dataset, job.info, job.root, job.sequence, job.bodies, job.color
    )
    TakeState(take=job.info.name, pack=pack, notes=notes, job=job.digest).write(job.state_file)
    return pack


def _states_folder(dataset: Path) -> Path:
    return dataset / layout.WORK_FOLDER / "imports"


def _is_current(job: ImportJob) -> bool:
    with suppress(PhspdError):
        state = TakeState.read(job.state_file)
        return state.job == job.digest and bool(state.pack and is_intact(job.dataset, state.pack))
    return False


def _find_jobs(
    source: Path, out: Path, bodies: tuple[Path, ...], color: ColorViews
) -> tuple[list[ImportJob], dict[str, str]]:
    copies = training_copies(source)
    if not copies and not phspd_layout.is_phspd_root(source):
        raise PhspdError(
            f"{source} is neither a PHSPD root, with depth/ and pose/, nor the training copy, with "
            f"dataset1/{LABELS_FOLDER} or dataset2/{LABELS_FOLDER}. Check the path."
        )
    settings = color, [describe_file(path) for path in bodies]
    jobs, skipped = [], {}
    for version, root in (copies or {"v1": source}).items():
        labels = child(root, LABELS_FOLDER if copies else phspd_layout.LABELS_FOLDER)
        labelled = {name for name in visible_names(labels) if (labels / name).is_dir()}
        if not copies:
            unlabelled = set(phspd_layout.sequence_names(root)) - labelled
            skipped = {f"v1/{name}": "it has no published labels" for name in sorted(unlabelled)}
        parents = _parents_of_sequences(root, labelled)
        for name in sorted(labelled):
            about = phspd_layout.describe_sequence(name)
            subject, group = str(about.get("subject", name)), str(about.get("group", ""))
            info = TakeInfo(f"{version}/{name}", subject, version, group)
            files = [(root, (".pkl",)), *((parent / name, ("",)) for parent in parents)]
            digest = digest_of(stamp_of(files), settings)
            jobs.append(ImportJob(out, root, name, bool(copies), info, bodies, color, digest))
    if not jobs:
        raise PhspdError(
            f"{source} has no published labels. Unpack them there, or annotate the sequences with "
            "`phspd build`."
        )
    return jobs, skipped


def _parents_of_sequences(root: Path, sequences: set[str]) -> list[Path]:
    """Such as pose and color/view1."""
    parents = []
    for kind in sorted(visible_names(root)):
        names = sorted(visible_names(root / kind))
        parents += [root / kind] if sequences & set(names) else [root / kind / n for n in names]
    return [parent for parent in parents if sequences & set(visible_names(parent))]
