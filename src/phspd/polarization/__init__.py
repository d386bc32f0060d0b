"""Stokes vectors and the normals that they imply.

Planes come first, as in a training batch: channels are (..., 4, H, W) at 0, 45, 90 and 135°,
anticlockwise from image +x as displayed, and normals are (..., 3, H, W) in OpenCV camera axes.
The physics takes numpy arrays and torch tensors alike, and never imports torch itself.
"""
