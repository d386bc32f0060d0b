"""Writing one take's labels in a chosen format."""

import importlib
from dataclasses import replace
from pathlib import Path

from phspd.annotation.export.formats import GENDERS, SUFFIXES, ExportOptions
from phspd.annotation.export.source import Source
from phspd.errors import PhspdError
from phspd.storage.annotation_record import ANNOTATION_FILE
from phspd.storage.dataset.layout import TAKES_FOLDER, is_dataset, labels_folder
from phspd.storage.dataset.records import read_manifest
from phspd.storage.decisions import DECISIONS_FILE
from phspd.storage.frame_files import visible_names
from phspd.storage.labels import LABELS_FILE, TRUTH_FILE
from phspd.storage.rig_file import RIG_FILE
from phspd.storage.take import choose_name
from phspd.storage.take_metadata import METADATA_FILE

_IRREPLACEABLE = (
    LABELS_FILE,
    TRUTH_FILE,
    RIG_FILE,
    ANNOTATION_FILE,
    METADATA_FILE,
    DECISIONS_FILE,
)


def export_labels(
    labels: Path, format_name: str, out: Path, options: ExportOptions | None = None
) -> list[str]:
    """Export a labels folder or file, or one take among several. Returns notes for its user."""
    options, format_name = options or ExportOptions(), format_name.lower().lstrip(".")
    if format_name not in SUFFIXES:
        raise PhspdError(f"There is no format '{format_name}'. Choose from: {', '.join(SUFFIXES)}.")
    if options.gender is not None and options.gender.lower() not in GENDERS:
        raise PhspdError(
            f"SMPL has no '{options.gender}' model. Choose from: {', '.join(GENDERS)}."
        )
    if is_dataset(labels):
        labels = _labels_in_dataset(labels, options.take_name)
        options = replace(options, take_name=None)
    elif labels.is_dir() and not (labels / LABELS_FILE).exists() and (below := _below(labels)):
        labels = labels / below[choose_name(labels, below, options.take_name)]
        options = replace(options, take_name=None)
    source = Source(labels, options)
    if suffix := SUFFIXES[format_name]:
        out = out / f"{format_name}{suffix}" if out.is_dir() else out
        _require_replaceable(out, suffix, source)
    importlib.import_module(f"{__package__}.{format_name}").write(source, out)
    return [f"Wrote {out}", *source.notes]


def _below(folder: Path) -> list[str]:
    return sorted(name for name in visible_names(folder) if (folder / name / LABELS_FILE).is_file())


def _labels_in_dataset(dataset: Path, wanted: str | None) -> Path:
    """Those of the build, which know their take; in a published dataset, the packed ones."""
    packs = read_manifest(dataset).takes
    pack = packs[choose_name(dataset, [pack.info.name for pack in packs], wanted)]
    built = labels_folder(dataset, pack.info.name)
    return built if (built / LABELS_FILE).is_file() else dataset / TAKES_FOLDER / pack.folder


def _require_replaceable(out: Path, suffix: str, source: Source) -> None:
    """An earlier export may be replaced; a recording, labels or a body model may not."""
    if not out.exists():
        return
    inputs = (source.path, source.body_file, source.options.smpl, source.options.rig)
    is_input = any(path and path.exists() and out.samefile(path) for path in inputs)
    if is_input or out.name.lower() in _IRREPLACEABLE or out.suffix.lower() not in (suffix, ""):
        raise PhspdError(
            f"{out} exists and is not an earlier export, so it will not be overwritten. "
            f"Give another name, ending in {suffix}."
        )
