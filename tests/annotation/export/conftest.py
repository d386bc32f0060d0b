"""A small annotated take in a tilted world, and an SMPL stand-in unlike the open body."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from smplx.lbs import lbs

from phspd.body.loading import OPEN_BODY_PATH, load_body
from phspd.body.skeleton import PARENTS
from phspd.geometry.camera import Camera
from phspd.geometry.raster import render_depth
from phspd.geometry.rig import Rig
from phspd.simulation.actions import generate_motion
from phspd.simulation.rigs import look_at
from phspd.storage.folder_writer import FolderTakeWriter
from phspd.storage.labels import Labels, write_labels
from phspd.storage.rig_file import write_rig

FRAMES = np.array([2, 3, 4, 5, 7, 8])
ACCEPTED = FRAMES != 4
FPS = 20
COLOR_LAG_S = 1 / FPS


def pose_model(model, betas, pose, transl):
    """Vertices and joints from the smplx package."""
    arrays = {k: torch.tensor(np.array(v), dtype=torch.float32) for k, v in model.items()}
    count, vertices = len(pose), len(arrays["v_template"])
    posed = lbs(
        torch.tensor(np.tile(betas, (count, 1)), dtype=torch.float32),
        torch.tensor(np.reshape(pose, (count, 72)), dtype=torch.float32),
        arrays["v_template"],
        arrays["shapedirs"][..., : len(betas)],
        arrays.get("posedirs", torch.zeros(vertices, 3, 207)).reshape(-1, 207).T,
        arrays["J_regressor"],
        torch.tensor(PARENTS),
        arrays["weights"],
    )
    return [points.numpy() + np.asarray(transl)[:, None] for points in posed]


@dataclass
class Scene:
    folder: Path
    take: Path
    labels: Labels
    rig: Rig
    vertices: np.ndarray
    upright_vertices: np.ndarray
    upright_joints: np.ndarray
    """With y up and the floor at y = 0."""
    smpl_file: Path
    smpl: dict


@pytest.fixture(scope="session")
def open_model():
    with np.load(OPEN_BODY_PATH) as stored:
        return dict(stored)


def other_model(model):
    """Smaller, with lowered arms, other hip joints, another origin and mixed shape components."""
    rng = np.random.default_rng(1)
    pose = np.zeros((1, 24, 3))
    pose[0, [16, 17, 1, 2], 2] = -0.2, 0.2, -0.03, 0.03
    betas = np.eye(11, 10, k=-1)
    shaped = np.array([pose_model(model, row, pose, np.zeros((1, 3)))[0][0] for row in betas])
    regressor = model["J_regressor"].astype(float)
    regressor[[1, 2]] = 0.85 * regressor[[1, 2]] + 0.15 * regressor[[2, 1]]
    return model | {
        "v_template": 0.96 * shaped[0] + [0, 0.05, 0.02],
        "shapedirs": np.moveaxis(shaped[1:] - shaped[0], 0, -1)
        @ np.linalg.qr(rng.normal(size=(10, 10)))[0],
        "posedirs": rng.normal(0, 0.0003, (len(shaped[0]), 3, 207)).astype(np.float32),
        "J_regressor": regressor,
    }


def small_rig(T_upright_world):
    def camera(name, kind, position, lens):
        K = np.array([[130.0, 0, 61.5], [0, 130.0, 70.5], [0, 0, 1]])
        T = look_at(np.array(position), np.array([0, 0.9, 0])) @ T_upright_world
        return Camera(name, kind, name[0], 120, 140, K, np.array(lens, float), T, 0.0005)

    cameras = (
        camera("p", "polarization", (0, 1.2, 2.6), [-0.1, 0, 0, 0, 0]),
        camera("k_depth", "depth", (1.8, 1.2, -1.8), [0.3, 0, 0.02, 0.02, 0]),
        camera("k_color", "color", (1.85, 1.2, -1.75), [0.05, 0, 0, 0, 0]),
    )
    return Rig(cameras, FPS)


@pytest.fixture(scope="session")
def scene(tmp_path_factory, open_model):
    """The colour camera runs exactly one frame late. Frame 4 is rejected, and 6 has no label."""
    root, body = tmp_path_factory.mktemp("export"), load_body()
    betas = np.random.default_rng(0).normal(0, 0.8, 10).astype(np.float32)
    rest = body.rest_joints(torch.tensor(betas)).numpy()
    pose, transl = generate_motion("boxing", 1.0, rest, 0).at(np.arange(9) / FPS + 0.3)
    upright_vertices, upright_joints = pose_model(open_model, betas, pose, transl)

    turn, origin = Rotation.from_euler("x", 165, degrees=True), np.array([0, 1.2, 0])
    T_upright_world = np.eye(4)
    T_upright_world[:3, :3], T_upright_world[:3, 3] = turn.inv().as_matrix(), origin
    pose[:, 0] = (turn * Rotation.from_rotvec(pose[:, 0])).as_rotvec()
    transl = turn.apply(transl + rest[0] - origin) - rest[0]
    vertices, joints = pose_model(open_model, betas, pose, transl)

    rig, times = small_rig(T_upright_world), 50 + np.arange(9) / FPS
    with FolderTakeWriter(root / "take", rig, {"subject": "S4", "group": 2}) as writer:
        for frame in range(1, 9):
            polar, depth, color = rig.cameras
            mosaic = np.tile(np.uint8([[90, 45], [135, 200]]), (polar.height, polar.width))
            counts = render_depth(depth, vertices[frame], open_model["f"]) / depth.depth_unit
            outline = render_depth(color, vertices[frame - 1], open_model["f"]) > 0
            writer.write(polar, frame, mosaic, times[frame])
            writer.write(depth, frame, counts.round().astype(np.uint16), times[frame])
            writer.write(color, frame, outline[..., None] * np.uint8([0, 250, 0]), times[frame - 1])

    whole = Labels(
        body.identity, np.arange(9), times, betas, pose, transl, joints, np.ones(9, bool)
    )
    labels = replace(
        whole.select(FRAMES), accepted=ACCEPTED, up=turn.apply([0, 1, 0]), floor_height=-1.2
    )
    labels.transl[~ACCEPTED] += 0.5
    write_labels(root / "labels/labels.npz", labels)
    write_rig(root / "labels/rig.json", rig)
    record = {"version": 1, "take": str(root / "take"), "name": "take", "body": None}
    (root / "labels/annotation.json").write_text(json.dumps(record))
    smpl, smpl_file = other_model(open_model), root / "basicModel_f_lbs_10.npz"
    np.savez(smpl_file, **smpl)
    geometry = vertices, upright_vertices, upright_joints
    return Scene(root / "labels", root / "take", labels, rig, *geometry, smpl_file, smpl)


@pytest.fixture
def export(cli, scene, tmp_path):
    """Export through the command line, and return the output's path and what was printed."""

    def run(format_name, name, *options, labels=scene.folder):
        outcome = cli("export", labels, "--format", format_name, "--out", tmp_path / name, *options)
        assert outcome.code == 0, outcome.err
        return tmp_path / name, outcome.out

    return run
