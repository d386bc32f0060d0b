"""Clothed shape: refinement of a body by normals, and meshes as files and pictures."""
