"""Meshcapade's .smpl: SMPL parameters at a fixed rate, y up, in metres."""

from pathlib import Path

import numpy as np

from phspd.annotation.export.formats import GENDERS
from phspd.annotation.export.smpl_body import smpl_clip, smpl_gender
from phspd.annotation.export.source import Source, gaps_table
from phspd.storage.arrays import write_arrays

CODEC_VERSION, PLAIN_SMPL = 1, 0


def write(source: Source, out: Path) -> None:
    num_betas = max(10, min(len(source.labels.betas), 300))
    clip = smpl_clip(source, num_betas).moved(source.upright("y")).filled(source.rows)
    # Its reader refuses any other key, and any other type.
    arrays = {
        "codecVersion": np.int32(CODEC_VERSION),
        "smplVersion": np.int32(PLAIN_SMPL),
        "gender": np.int32(GENDERS.index(smpl_gender(source))),
        "frameCount": np.int32(len(clip.frame)),
        "frameRate": np.float32(source.rate),
        "shapeParameters": clip.betas.astype(np.float32),
        "bodyTranslation": clip.transl.astype(np.float32),
        "bodyPose": clip.pose.astype(np.float32),
    }
    write_arrays(out, arrays)
    source.note_gaps("are interpolated", gaps_table(out))
