"""Open a take together with what `phspd annotate` learnt about it."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from phspd.annotation.normals.fusion import NormalFusion
from phspd.annotation.normals.settings import NormalSettings
from phspd.body.loading import body_for_labels
from phspd.errors import PhspdError
from phspd.storage.annotation_record import read_annotation_record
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
    record = read_annotation_record(file.parent)
    if name is None and is_phspd_root(take):
        name = record.get("name")
    if body is None and record.get("body") and Path(record["body"]).exists():
        body = Path(record["body"])

    corrected = file.parent / RIG_FILE
    if rig is None and record and corrected.exists():
        annotated = open_take(take, name, corrected)
        opened, devices = (
            _with_other_cameras(annotated, take, name),
            devices or annotated.rig.devices,
        )
    else:
        opened = open_take(take, name, rig)
    model = body_for_labels(fitted.body_model, body)
    return NormalFusion(opened, fitted, model, settings, record.get("lags_s"), devices)


def _with_other_cameras(annotated: Take, path: Path, name: str | None) -> Take:
    """Labels made with `--devices` have a rig without the other cameras, perhaps the target."""
    try:
        whole = open_take(path, name)
    except PhspdError:  # the take has no calibration of its own
        return annotated
    own = {camera.name: camera for camera in whole.rig.cameras}
    corrected = {camera.name: camera for camera in annotated.rig.cameras}
    same_world = whole.rig.calibrated and all(
        key in own and np.linalg.norm(camera.position - own[key].position) < SAME_PLACE_M
        for key, camera in corrected.items()
    )
    if not same_world or len(own) == len(corrected):
        return annotated
    whole.rig = replace(annotated.rig, cameras=tuple((own | corrected).values()))
    return whole
