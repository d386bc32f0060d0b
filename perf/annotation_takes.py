"""The takes on which annotation is measured, and ways to damage them. None was used for tuning."""

import tempfile
from pathlib import Path

import numpy as np

from phspd.body.skeleton import LIMB_JOINTS
from phspd.errors import UnreadableFrameError
from phspd.simulation.settings import StudioSettings
from phspd.simulation.studio import simulate
from phspd.storage.opening import open_take

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
CACHE = Path(tempfile.gettempdir()) / "phspd-perf-takes"
FIRST_SEED, PEOPLE_EACH = 9400, 2
TAKES = {
    "dumbbells": {"action": "dumbbells"},
    "squatting": {"action": "squatting", "rig": "v2"},
    "walking": {"action": "walking", "bystander": True},
    "kicking": {"action": "kicking"},
    "jumping": {"action": "jumping", "rig": "v2"},
    "boxing": {"action": "boxing", "rig": "v2"},
    "tennis": {"action": "tennis"},
    "cmu-01_01": {"motion": DATA / "motion" / "01_01.bvh"},
    "cmu-06_04": {"motion": DATA / "motion" / "06_04.bvh", "rig": "v2", "frames": 45},
    "cmu-11_01": {"motion": DATA / "motion" / "11_01.bvh"},
}


def studio_take(name, **settings):
    """Rendered once, with depth and keypoint files."""
    path = CACHE / name
    if not (path / "truth.npz").exists():
        simulate(
            path, StudioSettings(**{"frames": 60, "sensors": ("depth", "keypoints"), **settings})
        )
    return path


def pooled_takes():
    made = {}
    for seed, (name, settings) in enumerate([*TAKES.items()] * PEOPLE_EACH, FIRST_SEED):
        made[f"{name}-{seed}"] = studio_take(f"{name}-{seed}", seed=seed, **settings)
    return {**made, "studio-take": DATA / "studio-take"}


def joint_errors_mm(path, labels):
    """(T, 12) over the limb joints."""
    beside = path.with_suffix(".truth.npz")
    with np.load(beside if beside.exists() else path / "truth.npz") as truth:
        joints = truth["joints"][labels.frame]
    joints = joints[:, LIMB_JOINTS] if joints.shape[1] == 24 else joints
    return 1000 * np.linalg.norm(labels.joints[:, LIMB_JOINTS] - joints, axis=-1)


def damaged(path, seed):
    """The take, with a few frames of every ten spoiled in one of six ways."""
    take, rng = open_take(path), np.random.default_rng(seed)
    read, keypoints, views = take.read, take.keypoints, take.rig.of_kind("depth")
    with np.load(path / "truth.npz") as truth:
        joints = truth["joints"]
    plans = {}
    for start in range(4, len(joints) - 5, 10):
        plan = (rng.integers(6), rng.choice([4, 5, 18, 19]), views[rng.integers(len(views))].device)
        plans |= dict.fromkeys(range(start, start + rng.integers(2, 5)), plan)

    def source_frame(camera, frame):
        kind, _, device = plans.get(frame, (None, None, None))
        if kind == 0 or (kind == 1 and camera.device != device):  # all views lost, or all but one
            return None
        if kind == 2 and camera.device != device:  # stale images from a second away
            return (frame + 15) % len(joints)
        return frame

    def around(camera, frame):
        """A limb's window in the image, and its distance."""
        joint = plans[frame][1]
        pixels, depth = camera.project(joints[frame, [joint, joint + (3 if joint < 6 else 2)]])
        margin = 0.15 * camera.K[0, 0] / depth.min()
        return (pixels.min(0) - margin).clip(0), (pixels.max(0) + margin).clip(0), depth.min()

    def damaged_read(camera, frame):
        if (source := source_frame(camera, frame)) is None:
            raise UnreadableFrameError(f"{camera.name} lost frame {frame}.")
        image, kind = read(camera, source).copy(), plans.get(frame, [None])[0]
        if kind in (3, 4):  # a limb reads as a hole, or is behind a board
            low, high, depth = around(camera, frame)
            window = image[int(low[1]) : int(high[1]), int(low[0]) : int(high[0])]
            window[:] = 0 if kind == 3 else max(depth - 0.5, 0.3) / camera.depth_unit
        return image

    def damaged_keypoints(camera, frame):
        source, kind = source_frame(camera, frame), plans.get(frame, [None])[0]
        people = keypoints(camera, source or 0).copy()[: 0 if source is None else None]
        if kind in (3, 4):
            low, high, _ = around(camera, frame)
            people[((people[..., :2] > low) & (people[..., :2] < high)).all(-1)] = 0
        if kind == 5:  # the detector sees the pose of another moment
            people = keypoints(camera, (frame + 15) % len(joints))
        return people

    take.read, take.keypoints = damaged_read, damaged_keypoints
    return take
