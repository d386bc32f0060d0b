"""SMPL's kinematic tree, and the landmarks that detectors find. Importing this needs no torch."""

JOINT_NAMES = (
    "pelvis", "left_hip", "right_hip", "spine1", "left_knee", "right_knee", "spine2",
    "left_ankle", "right_ankle", "spine3", "left_foot", "right_foot", "neck", "left_collar",
    "right_collar", "head", "left_shoulder", "right_shoulder", "left_elbow", "right_elbow",
    "left_wrist", "right_wrist", "left_hand", "right_hand",
)  # fmt: skip
PARENTS = (-1, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 9, 12, 13, 14, 16, 17, 18, 19, 20, 21)
LIMB_JOINTS = (1, 2, 4, 5, 7, 8, 16, 17, 18, 19, 20, 21)
"""Hips, knees, ankles, shoulders, elbows and wrists: the joints on which labels are scored."""

KEYPOINT_NAMES = (
    "nose", "neck", "right_shoulder", "right_elbow", "right_wrist", "left_shoulder", "left_elbow",
    "left_wrist", "mid_hip", "right_hip", "right_knee", "right_ankle", "left_hip", "left_knee",
    "left_ankle", "right_eye", "left_eye", "right_ear", "left_ear", "left_big_toe",
    "left_small_toe", "left_heel", "right_big_toe", "right_small_toe", "right_heel",
    "head_top", "left_hand", "right_hand",
)  # fmt: skip
"""OpenPose's BODY_25 in its own order, then three that other detectors give."""


def mirrored_order(names: tuple[str, ...]) -> tuple[int, ...]:
    """For each name, the index of its twin on the other side of the body."""
    twins = {"left": "right", "right": "left"}
    return tuple(
        names.index("_".join(twins.get(word, word) for word in name.split("_"))) for name in names
    )
