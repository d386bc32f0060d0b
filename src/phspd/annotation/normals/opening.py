"""Open a take together with what `phspd annotate` learnt about it."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from phspd.annotation.annotate import ANNOTATION_FILE, ANNOTATION_VERSION
from phspd.annotation.normals.fusion import NormalFusion
from phspd.annotation.normals.settings import NormalSettings
from phspd.body.loading import body_for_labels
from phspd.errors import PhspdError
from phspd.files import read_json, require_version
from phspd.storage.decisions import read_reviewed_labels
from phspd.storage.labels import labels_file
from phspd.storage.opening import open_take
from phspd.storage.phspd_layout import is_phspd_root
from phspd.storage.rig_file import RIG_FILE
from phspd.storage.take import Take

SAME_PLACE_M = 0.1


def open_fusion(
    take: Path | str,
    labels: Path | str,
    settings: NormalSettings | None = None,
    *,
    name: str | None = None,
    rig: Path | None = None,
    devices: Iterable[str] | None = None,
    body: Path | None = None,
) -> NormalFusion:
    """`labels` is a labels folder or file. The folder's corrected rig, body and lags are used."""
    take, file = Path(take), labels_file(Path(labels))
    fitted = read_reviewed_labels(file)
    record = _read_record(file.parent / ANNOTATION_FILE)
    if name is None and is_phspd_root(take):
        name = record.get("name")
    if body is None and record.get("body") and Path(record["body"]).exists():
        body = Path(record["body"])

    corrected = file.parent / RIG_FILE
    if rig is None and record and corrected.exists():
        opened = _with_polarization(open_take(take, name, corrected), take, name)
    else:
        opened = open_take(take, name, rig)
    if devices is not None:
        # The option chooses among the depth devices: the target keeps its place.
        chosen = opened.rig.only_devices(devices).cameras
        cameras = (c for c in opened.rig.cameras if c in chosen or c.kind != "depth")
        opened.rig = replace(opened.rig, cameras=tuple(cameras))
    model = body_for_labels(fitted.body_model, body)
    return NormalFusion(opened, fitted, model, settings, record.get("lags_s"))


def _read_record(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    record = read_json(path)
    version = record.get("version") if isinstance(record, dict) else None
    require_version(path, version, ANNOTATION_VERSION)
    return record


def _with_polarization(annotated: Take, path: Path, name: str | None) -> Take:
    """Labels made with `--devices` may have left the polarization camera out of their rig."""
    if annotated.rig.of_kind("polarization"):
        return annotated
    try:
        whole = open_take(path, name)
    except PhspdError:
        return annotated
    places = {camera.name: camera.position for camera in whole.rig.cameras}
    same_world = whole.rig.calibrated and all(
        np.linalg.norm(camera.position - places.get(camera.name, np.inf)) < SAME_PLACE_M
        for camera in annotated.rig.cameras
    )
    if not same_world:
        return annotated
    cameras = (*whole.rig.of_kind("polarization"), *annotated.rig.cameras)
    whole.rig = replace(annotated.rig, cameras=cameras)
    return whole
