"""The subject's keypoints from depth alone."""
