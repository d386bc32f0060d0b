"""Rotations, cameras, rigs, point clouds and the rasteriser."""
