"""The subject's keypoints from a detector's skeletons, and what every source of them gives."""
