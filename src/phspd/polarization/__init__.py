"""Stokes vectors and the normals that they imply."""
