"""A frame as one of its cameras has it. Methods work, and are scored, in that camera's axes."""

import numpy as np

from phspd.benchmark.tasks import Task, ViewName
from phspd.errors import PhspdError
from phspd.geometry.camera import transform_points
from phspd.storage.dataset.frames import Label
from phspd.storage.dataset.reader import Dataset
from phspd.storage.dataset.sample import Sample, StoredView

_TRUTH: dict[Task, str] = {
    "normals": "normals",
    "pose": "label",
    "shape": "label",
    "girths": "label",
    "surface": "points",
}


def view_of(sample: Sample, view: ViewName) -> StoredView:
    if (found := sample.color if view == "color" else sample.polarization) is None:
        raise PhspdError(f"Frame {sample.frame} of '{sample.take.name}' has no {view} view.")
    return found


def label_in_view(sample: Sample, view: ViewName) -> Label | None:
    """The label in the axes of that view's camera."""
    from phspd.simulation.stage import move_parameters

    if (label := sample.label) is None:
        return None
    T, pelvis = view_of(sample, view).camera.T_camera_world, label.joints[0] - label.transl
    pose, transl = move_parameters(T, label.pose[None], label.transl[None], pelvis)
    moved = label.betas, pose[0], transl[0], transform_points(T, label.joints)
    return Label(*(values.astype(np.float32) for values in moved))


def usable_frames(dataset: Dataset, task: Task, view: ViewName) -> np.ndarray:
    """Which rows have both that view's image and that task's truth."""
    return (dataset.index[f"has_{view}"] & dataset.index[f"has_{_TRUTH[task]}"]).to_numpy()
