"""Labels as SMPL's own parameters, for the formats whose readers assume that model."""

import re
from dataclasses import replace

import numpy as np

from phspd.annotation.export.clip import Clip
from phspd.annotation.export.source import Source
from phspd.body.loading import OPEN_BODY_NAME, load_body
from phspd.body.skeleton import LIMB_JOINTS
from phspd.errors import PhspdError
from phspd.fitting.conversion import convert_labels

MAX_REFIT_ERROR_M = 0.1
REFIT_BETAS = 10
"""Every format holds this many, and every reader uses them."""

_GENDER_WORDS = {
    "neutral": "neutral",
    "female": "female|(?<![a-z])f(?![a-z])",
    "male": "male|(?<![a-z])m(?![a-z])",
}


def smpl_clip(source: Source, num_betas: int) -> Clip:
    """The accepted frames on an SMPL model with exactly `num_betas`, refitted if need be."""
    clip, smpl_file = source.accepted, source.options.smpl
    if smpl_file is None and clip.body.name == OPEN_BODY_NAME:
        raise PhspdError(
            f"This format stores SMPL's betas, but {source.path} is on the open body, whose betas "
            "would give another person. Pass --smpl FILE to refit the labels to your SMPL model, "
            "or export bvh, trc, glb or mesh, which need none."
        )
    target = clip.body if smpl_file is None else load_body(smpl_file)
    if target.digest == load_body().digest:
        raise PhspdError(f"{smpl_file} is the open body, not SMPL. Give an SMPL model's file.")
    if target.digest != clip.body.digest or clip.betas[num_betas:].any():
        betas, pose, transl = convert_labels(
            clip.body, target, clip.betas, clip.pose, clip.transl, REFIT_BETAS
        )
        refitted = Clip(target, betas, clip.frame, clip.time, pose, transl)
        error = np.linalg.norm(refitted.joints() - clip.joints(), axis=-1)[:, LIMB_JOINTS].mean()
        moved = f"limb joints lie a mean {1000 * error:.0f} mm from the labels'"
        if not error < MAX_REFIT_ERROR_M:
            raise PhspdError(
                f"{smpl_file} cannot take this person's shape: {moved}. Check the model."
            )
        source.notes.append(f"Refitted to SMPL with {len(betas)} betas: {moved}.")
        clip = refitted
    return replace(clip, betas=np.pad(clip.betas, (0, num_betas))[:num_betas])


def smpl_gender(source: Source) -> str:
    """From --gender, else the model's file name, as SMPL's releases spell it."""
    if source.options.gender:
        return source.options.gender.lower()
    path = source.options.smpl or source.body_file
    name = path.stem.lower() if path else ""
    for gender, words in _GENDER_WORDS.items():
        if re.search(words, name):
            return gender
    source.notes.append(
        "The model's file name gives no gender, so it is marked neutral (--gender)."
    )
    return "neutral"
