"""AMASS: SMPL+H parameters at a fixed rate, z up, in metres."""

from pathlib import Path

import numpy as np

from phspd.annotation.export.smpl_body import smpl_clip, smpl_gender
from phspd.annotation.export.source import Source, gaps_table
from phspd.storage.arrays import write_arrays

SHARED_JOINTS, SMPL_H_JOINTS, NUM_BETAS = 22, 52, 16


def write(source: Source, out: Path) -> None:
    clip = smpl_clip(source, NUM_BETAS).moved(source.upright("z")).filled(source.rows)
    poses = np.zeros((len(clip.frame), SMPL_H_JOINTS, 3))
    poses[:, :SHARED_JOINTS] = clip.pose[:, :SHARED_JOINTS]
    arrays = {
        "poses": poses.reshape(len(poses), -1),
        "trans": clip.transl,
        "betas": clip.betas.astype(float),
        "dmpls": np.zeros((len(poses), 8)),
        "gender": smpl_gender(source),
        "mocap_framerate": source.rate,
        "frame": clip.frame,
        "accepted": np.isin(clip.frame, source.accepted.frame),
    }
    write_arrays(out, arrays)
    source.note_gaps("are interpolated", gaps_table(out))
