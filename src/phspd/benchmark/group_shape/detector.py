"""The person in a plain photograph, by MediaPipe, whose wheel carries its weights."""

import numpy as np

from phspd.errors import import_extra

_COCO_LANDMARKS = [0, 2, 5, 7, 8, 11, 12, 13, 14, 15, 16, 23, 24, 25, 26, 27, 28]
_LEAST_VISIBILITY = 0.2


def detect_person(image: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The mask and (17, 2) keypoints of the most prominent person in a uint8 RGB image."""
    pose = import_extra("mediapipe.python.solutions.pose", "photos")
    with pose.Pose(static_image_mode=True, enable_segmentation=True) as detector:
        found = detector.process(np.ascontiguousarray(image))
        if found.pose_landmarks is None:
            return None
        marks = [found.pose_landmarks.landmark[index] for index in _COCO_LANDMARKS]
        points = np.array([(mark.x, mark.y, mark.visibility) for mark in marks])
        pixels = points[:, :2] * image.shape[1::-1] - 0.5
        keypoints = np.where(points[:, 2:] >= _LEAST_VISIBILITY, pixels, np.nan)
        return found.segmentation_mask > 0.5, keypoints
