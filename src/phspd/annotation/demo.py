"""A first result with nothing to download: render a short take, annotate it and score it."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from phspd.annotation.annotate import Annotation, annotate
from phspd.annotation.settings import AnnotationSettings
from phspd.body.skeleton import LIMB_JOINTS
from phspd.errors import PhspdError
from phspd.simulation.settings import StudioSettings
from phspd.simulation.studio import simulate
from phspd.storage.labels import TRUTH_FILE, read_labels
from phspd.storage.opening import open_take

_MARKER = ".phspd-demo"


@dataclass(frozen=True)
class Demo:
    annotation: Annotation
    joint_error_m: float
    """Mean over the limb joints and all frames."""


def run_demo(out: Path, frames: int = 30, show_progress: bool = False) -> Demo:
    """Write `out`/take and `out`/labels, replacing only what an earlier demo put there."""
    take, labels = out / "take", out / "labels"
    if not (out / _MARKER).exists() and (take.exists() or labels.exists()):
        raise PhspdError(f"{out} has a take or labels that no demo wrote. Choose another --out.")
    out.mkdir(parents=True, exist_ok=True)
    (out / _MARKER).touch()
    shutil.rmtree(take, ignore_errors=True)

    simulate(take, StudioSettings(action="boxing", frames=frames), show_progress)
    settings = AnnotationSettings(pictures=4)
    annotation = annotate(open_take(take), labels, settings, show_progress)
    truth = read_labels(take / TRUTH_FILE)
    true_joints = truth.joints[np.searchsorted(truth.frame, annotation.labels.frame)]
    errors = np.linalg.norm(annotation.labels.joints - true_joints, axis=-1)
    return Demo(annotation, float(errors[:, LIMB_JOINTS].mean()))
