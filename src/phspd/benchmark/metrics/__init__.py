"""The metrics, as plain functions of arrays. Each gives a value for each frame."""
