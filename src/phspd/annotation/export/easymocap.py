"""EasyMocap: its cameras, and one file of SMPL and one of keypoints a frame; z up, in metres."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from phspd.annotation.export.smpl_body import smpl_clip
from phspd.annotation.export.source import Source
from phspd.files import atomic_folder
from phspd.storage.calibration_formats.easymocap import write_easymocap


def write(source: Source, out: Path) -> None:
    clip, T_upright_world = smpl_clip(source, 10), source.upright("z")
    clip, T_world_upright = clip.moved(T_upright_world), np.linalg.inv(T_upright_world)
    keypoints = source.accepted.moved(T_upright_world).keypoints()[:, :25]
    # EasyMocap turns the body about the origin, and SMPL about the pelvis.
    pelvis, Rh = clip.rest_joints[0], clip.pose[:, 0]
    Th = clip.transl + pelvis - Rotation.from_rotvec(Rh).apply(pelvis)
    row_of = {frame: row for row, frame in enumerate(clip.frame.tolist())}

    def people(row: int) -> dict[str, dict[str, np.ndarray]]:
        poses = np.append(np.zeros(3), clip.pose[row, 1:])
        smpl = {"Rh": Rh[row], "Th": Th[row], "poses": poses, "shapes": clip.betas}
        return {
            "smpl": {name: values[None] for name, values in smpl.items()},
            "keypoints3d": {"keypoints3d": np.column_stack([keypoints[row], np.ones(25)])},
        }

    cameras = tuple(
        replace(camera, T_camera_world=camera.T_camera_world @ T_world_upright)
        for camera in source.rig.of_kind("color") or source.rig.cameras
    )
    with atomic_folder(out) as folder, source.progress(len(source.rows)) as advance:
        write_easymocap(folder, replace(source.rig, cameras=cameras))
        for kind in people(0):
            (folder / kind).mkdir()
        for frame in source.rows.tolist():
            for kind, person in people(row_of.get(frame, 0)).items():
                listed = {k: v.astype(float).round(6).tolist() for k, v in person.items()}
                content = [{"id": 0, **listed}] if frame in row_of else []
                (folder / kind / f"{frame:06d}.json").write_text(json.dumps(content), "utf-8")
            advance(1)
    source.note_gaps("have files that list nobody")
