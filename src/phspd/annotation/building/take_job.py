"""One take's share of a build, in stages that each resume: labels, normals and the pack."""

import shutil
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from phspd.annotation.building.inputs import content_of, evidence_files
from phspd.annotation.building.planning import TakeJob
from phspd.annotation.building.state import STATE_FILE, TakeState
from phspd.errors import PhspdError
from phspd.files import write_json
from phspd.storage.annotation_record import ANNOTATION_FILE, read_annotation_record
from phspd.storage.arrays import read_arrays
from phspd.storage.dataset.checksums import describe_file
from phspd.storage.dataset.layout import ORIGIN_FILE, WORK_FOLDER
from phspd.storage.dataset.records import Pack, digest_of
from phspd.storage.dataset.writer import is_intact
from phspd.storage.decisions import Decisions, read_decisions
from phspd.storage.labels import LABELS_FILE, Labels, read_labels
from phspd.storage.normal_maps import FOLDERS, NORMALS_FILE, NormalsFolder
from phspd.storage.rig_file import read_rig


def finished_pack(job: TakeJob) -> Pack | None:
    """The take's pack, if nothing that it depends on has changed."""
    with suppress(PhspdError, OSError):  # the worker meets the same fault, and reports it
        state = TakeState.read(job.folder / STATE_FILE)
        current = state.job == _job_digest(job, read_decisions(job.folder))
        if current and state.pack is not None and is_intact(job.dataset, state.pack):
            return state.pack
    return None


def build_take(job: TakeJob) -> Pack:
    if not (job.dataset / WORK_FOLDER / ORIGIN_FILE).exists():
        raise PhspdError(
            f"A worker cannot see {job.dataset}. Mount the takes and the dataset at the same "
            "paths on every machine."
        )
    job.folder.mkdir(parents=True, exist_ok=True)
    # A Dask worker that was given up for dead may still be at work on this take.
    with FileLock(job.folder / ".build.lock"):
        state = TakeState.read(job.folder / STATE_FILE)
        state.take, state.subject, state.job = job.info.name, job.info.subject, ""
        _annotate(job, state)
        decisions = read_decisions(job.folder)
        whole = _job_digest(job, decisions)
        state.pack = _pack(job, state, decisions)
        state.job = whole
        state.write(job.folder / STATE_FILE)
        return state.pack


def _job_digest(job: TakeJob, decisions: Decisions) -> str:
    labels = (job.folder / LABELS_FILE).stat()
    place = str(job.source.path), str(job.annotation.body)
    inputs = job.evidence, job.images, job.rig, decisions.ranges, labels.st_size, labels.st_mtime_ns
    settings = job.info, job.fitting, job.annotation.betas, job.normals, job.color
    return digest_of(place, inputs, settings)


def _annotate(job: TakeJob, state: TakeState) -> None:
    from phspd.annotation.annotate import annotate

    take, folder = job.source.open(), job.folder
    if state.evidence_stamp != job.evidence.times:
        state.evidence = content_of(evidence_files(take, job.annotation.keypoints == "openpose"))
        state.evidence_stamp = job.evidence.times
    wanted = digest_of(state.evidence, job.rig, job.fitting, job.annotation.betas)
    if state.labels != wanted:
        shutil.rmtree(folder / ".unfinished", ignore_errors=True)
        state.labels, state.annotated = wanted, False
    state.write(folder / STATE_FILE)

    if state.annotated and all((folder / f).exists() for f in (LABELS_FILE, ANNOTATION_FILE)):
        body = job.annotation.body  # it and the take may have moved
        places = {"take": str(take.path.resolve()), "name": take.name}
        places |= {"body": str(body.resolve())} if body else {}
        write_json(folder / ANNOTATION_FILE, read_annotation_record(folder) | places)
    else:
        annotate(take, folder, job.annotation)
        state.annotated = True
        state.write(folder / STATE_FILE)
    if job.info.faces_blurred:
        shutil.rmtree(folder / "pictures", ignore_errors=True)


def _pack(job: TakeJob, state: TakeState, decisions: Decisions) -> Pack:
    folder = job.folder
    labels = decisions.apply(read_labels(folder))
    if not labels.accepted.any() and not decisions.ranges:
        raise PhspdError(
            f"Every frame was rejected. See why in {folder / 'quality.csv'}, and check the rig."
        )
    # The images only nudge the normals' alignment, so their sizes stand in for their content.
    normals = digest_of(state.labels, job.normals, job.images.sizes, job.source.path.name)
    made_from = describe_file(folder / LABELS_FILE), labels.accepted.tobytes(), job.images.times
    packed = digest_of(normals, made_from, job.info, job.color)
    if state.packed == packed and state.pack is not None and is_intact(job.dataset, state.pack):
        return state.pack
    if state.normals != normals:
        discard_normals(folder)
        state.normals = normals
        state.write(folder / STATE_FILE)
    pack, state.notes = _fuse_and_pack(job, labels)
    state.packed = packed
    return pack


def _fuse_and_pack(job: TakeJob, labels: Labels) -> tuple[Pack, list[str]]:
    from phspd.annotation.building.blurring import FaceBlur
    from phspd.annotation.building.packing import Packer, fused_surfaces
    from phspd.annotation.normals.fusion import NormalFusion
    from phspd.annotation.normals.job import write_normals
    from phspd.body.loading import body_for_labels

    folder, take = job.folder, job.source.open()
    take.rig = read_rig(folder)  # as the annotation corrected it
    body = body_for_labels(labels.body_model, job.annotation.body)
    record = read_annotation_record(folder)
    if labels.accepted.any():
        write_normals(NormalFusion(take, labels, body, job.normals, record["lags_s"]), folder)
    frame_betas = read_arrays(folder / LABELS_FILE, {"frame_betas"}).get("frame_betas")
    blur = FaceBlur(body, labels) if job.info.faces_blurred else None
    surfaces = fused_surfaces(NormalsFolder(folder))
    packer = Packer(take, labels, frame_betas, surfaces, job.color, blur)
    pack = packer.write(job.dataset, job.info)
    return pack, [*record["notes"], *sorted({*record["problems"], *packer.problems})]


def discard_normals(folder: Path) -> None:
    for name in FOLDERS:
        shutil.rmtree(folder / name, ignore_errors=True)
    (folder / NORMALS_FILE).unlink(missing_ok=True)
