"""Is the studio at least as hard as real recordings? The same measures on three sources.

python perf/studio_realism.py [DATA]
"""

import sys
import tempfile
from itertools import permutations
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import KDTree

from phspd.body.skeleton import JOINT_NAMES, KEYPOINT_NAMES, LIMB_JOINTS
from phspd.geometry.triangulation import distance_to_rays, triangulate, world_rays
from phspd.simulation.settings import StudioSettings
from phspd.simulation.studio import simulate
from phspd.storage.opening import open_take

LIMB_KEYPOINTS = [KEYPOINT_NAMES.index(JOINT_NAMES[joint]) for joint in LIMB_JOINTS]
KINECT_PIXEL_M = 0.0065


def body_view(take, camera, frame, body):
    """The person's points at a Kinect's spacing, and the share of holes among them."""
    depth = take.depth(camera, frame)
    step = max(round(KINECT_PIXEL_M * camera.K[0, 0] / np.median(depth[depth > 0])), 1)
    step = step if body is None else 1
    depth = depth[::step, ::step]
    points = camera.unproject(np.argwhere(depth > 0)[:, ::-1] * step, depth[depth > 0])
    on_body = np.ones(len(points), bool)
    if body is not None:
        on_body = KDTree(body).query(points, distance_upper_bound=0.06)[0] < np.inf
    mask = np.zeros(depth.shape, np.uint8)
    mask[depth > 0] = on_body
    closed = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8)) > 0
    return points[on_body], np.mean(depth[closed] == 0)


def off_surface(points, cloud, skip_self):
    """Each point's distance from the plane of its 12 neighbours, and from the nearest of them."""
    distance, index = KDTree(cloud).query(points, range(1 + skip_self, 13 + skip_self))
    centre = cloud[index].mean(axis=1)
    normal = np.linalg.svd(cloud[index] - centre[:, None], full_matrices=False)[2][:, 2]
    return np.abs(((points - centre) * normal).sum(axis=1)), distance[:, 0]


def depth_measures(take, frame, body=None):
    cameras = [c for c in take.rig.of_kind("depth") if frame in take.frames_of(c)]
    clouds, holes = zip(*(body_view(take, c, frame, body) for c in cameras), strict=True)
    rough = np.concatenate([off_surface(cloud[::5], cloud, True)[0] for cloud in clouds])
    pairs = [off_surface(a[::20], b, False) for a, b in permutations(clouds, 2)]
    apart = np.concatenate([gap[nearest < 0.02] for gap, nearest in pairs])
    return (
        1e3 * np.median(rough),
        100 * np.mean(rough > 0.008),
        100 * np.mean(holes),
        1e3 * np.median(apart),
    )


def keypoint_errors(take, frame, joints=None):
    """Metres from each limb joint, true or triangulated, to its detected ray; NaN for a miss."""
    cameras = [c for c in take.rig.of_kind("color") if frame in take.keypoint_files(c)]
    people = [take.keypoints(camera, frame)[:1, LIMB_KEYPOINTS].sum(axis=0) for camera in cameras]
    found = np.array(people)
    if joints is None:
        pixels, weights = found[..., :2].swapaxes(0, 1), found[..., 2].T
        for _ in range(10):
            joints = triangulate(cameras, pixels, weights)
            weights = found[..., 2].T / (0.01 + ray_distances(cameras, found, joints).T)
    return np.where(found[..., 2] > 0, ray_distances(cameras, found, joints), np.nan).ravel()


def ray_distances(cameras, found, joints):
    views = zip(cameras, found[..., :2], strict=True)
    return np.array([distance_to_rays(joints, c.position, world_rays(c, at)) for c, at in views])


def report(name, depth, keypoints):
    errors = np.concatenate(keypoints)
    figures = [
        *np.mean(depth, axis=0),
        *1e3 * np.nanpercentile(errors, [50, 90]),
        100 * np.isnan(errors).mean(),
    ]
    print(f"| {name} | " + " | ".join(f"{figure:.1f}" for figure in figures) + " |")


def main(data):
    print("| Source | Roughness, mm | Over 8 mm, % | Holes, % | Between views, mm ", end="")
    print("| Keypoints: median, mm | 90th percentile, mm | Missed, % |")
    real = [open_take(folder) for folder in sorted((data / "real-people").glob("person*"))]
    report(
        "real people", [depth_measures(t, 0) for t in real], [keypoint_errors(t, 0) for t in real]
    )

    take, truth = open_take(data / "studio-take"), np.load(data / "studio-take.truth.npz")
    report(
        "studio-take",
        [
            depth_measures(take, *at)
            for at in zip(truth["mesh_frame"], truth["clothed"], strict=True)
        ],
        [keypoint_errors(take, frame, joints) for frame, joints in enumerate(truth["joints"])],
    )

    for rig in ("v1", "v2"):
        depth, keypoints = [], []
        for seed in range(6):
            # In step, as the other two are, so that motion adds nothing to the measures.
            settings = StudioSettings(
                rig, seed, frames=8, sensors=("depth", "keypoints"), in_step=True
            )
            with tempfile.TemporaryDirectory() as folder:
                truth = simulate(Path(folder), settings).truth
                take = open_take(Path(folder))
                depth.append(depth_measures(take, 0, truth.surface(0).clothed))
                joints = truth.labels.joints[:, LIMB_JOINTS]
                keypoints += [keypoint_errors(take, *at) for at in enumerate(joints)]
        report(f"simulate --rig {rig}", depth, keypoints)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "../shared/data"))
