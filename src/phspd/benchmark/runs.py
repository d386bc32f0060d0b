"""Training a method into a run's folder, and opening it again."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from phspd.benchmark.method import Method, Run, Training
from phspd.benchmark.registry import find_method, method_names
from phspd.benchmark.splits import select_part, subject_name
from phspd.benchmark.versioned import read_versioned
from phspd.errors import PhspdError
from phspd.files import write_bytes
from phspd.learning.schedule import Hardware
from phspd.storage.dataset.reader import Dataset
from phspd.storage.dataset.records import record_bytes
from phspd.storage.frame_files import visible_names

RUN_FILE = "run.json"
RUN_VERSION = 1


class RunRecord(Struct, frozen=True):
    """run.json"""

    version: int
    method: str
    options: dict[str, Any] = {}
    seed: int = 0
    body_model: str = ""
    body_file: str | None = None
    dataset: str = ""
    """The fingerprint of what it was trained on."""
    subjects: tuple[str, ...] = ()
    """Those of the training and the validation part."""
    synthetic: bool = False
    """Whether `phspd synthesize` made what it was trained on."""


def train_method(
    name: str,
    dataset: Path,
    out: Path,
    *,
    steps: int | None = None,
    minutes: float | None = None,
    options: Mapping[str, Any] | None = None,
    seed: int = 0,
    split: Path | None = None,
    body: Path | None = None,
    gpu: bool | None = None,
    hardware: Hardware | None = None,
    show_progress: bool = False,
) -> None:
    """`out` must be new or empty, or hold a run of the same set-up, which then goes on."""
    kind, whole = find_method(name), Dataset(dataset)
    train, validation = select_part(whole, "train", split), select_part(whole, "validation", split)
    if not len(train):
        raise PhspdError(f"{dataset} has no training frames. Check the split.")
    takes = [whole.takes[take] for part in (train, validation) for take in set(part.index["take"])]
    bodies = {take.body_model for take in takes} - {""}
    if len(bodies) > 1:
        raise PhspdError(
            f"{dataset} is labelled with several bodies ({', '.join(sorted(bodies))}), and a "
            "method learns one. Build it with one body."
        )
    record = RunRecord(
        RUN_VERSION,
        name,
        _chosen_options(name, kind.defaults, options or {}),
        seed,
        next(iter(bodies), ""),
        None if body is None else str(body.absolute()),
        whole.fingerprint,
        tuple(sorted(set(map(subject_name, takes)))) if kind.learns() else (),
        whole.manifest.about.creator == "phspd synthesize",
    )
    method = kind(Run(out, record.options, record.body_model, body, gpu))
    _claim(out, record)
    hardware = hardware or Hardware()
    method.train(Training(train, validation, steps, minutes, seed, show_progress, hardware))


def open_run(
    run: Path,
    options: Mapping[str, Any] | None = None,
    body: Path | None = None,
    gpu: bool | None = None,
) -> tuple[Method, RunRecord]:
    """The method, ready to predict. `run` may be just the name of one that needs no training."""
    if (run / RUN_FILE).is_file():
        record = read_versioned(run / RUN_FILE, RunRecord, RUN_VERSION)
    elif str(run) in method_names() and not find_method(str(run)).learns():
        record = RunRecord(RUN_VERSION, str(run))
    else:
        raise PhspdError(f"{run} has no {RUN_FILE}. Give the folder that `phspd train` wrote.")
    kind = find_method(record.method)
    chosen = _chosen_options(record.method, {**kind.defaults, **record.options}, options or {})
    if body is None and record.body_file is not None:
        body = Path(record.body_file)
    method = kind(Run(run, chosen, record.body_model, body, gpu))
    method.load()
    return method, record


def _chosen_options(
    method: str, defaults: Mapping[str, Any], changes: Mapping[str, Any]
) -> dict[str, Any]:
    """Text from a command line takes the type of its default."""
    chosen = dict(defaults)
    for name, value in changes.items():
        if name not in defaults:
            known = ", ".join(defaults) or "none"
            raise PhspdError(f"'{method}' has no option '{name}'. It has: {known}.")
        try:
            chosen[name] = msgspec.convert(value, type(defaults[name]), strict=False)
        except msgspec.ValidationError as error:
            raise PhspdError(
                f"The option {name} cannot be '{value}'. Give a value like {defaults[name]}."
            ) from error
    return chosen


def _claim(out: Path, record: RunRecord) -> None:
    path = out / RUN_FILE
    if path.is_file():
        earlier = msgspec.structs.asdict(read_versioned(path, RunRecord, RUN_VERSION))
        del earlier["body_file"]
        if changed := [name for name, value in earlier.items() if getattr(record, name) != value]:
            raise PhspdError(
                f"{out} holds a run that differs in {' and '.join(changed)}, and will not be "
                "overwritten. Give a new folder."
            )
    elif out.is_file() or visible_names(out):
        raise PhspdError(f"{out} holds other files and is not a run. Give a new folder.")
    write_bytes(path, record_bytes(record))
