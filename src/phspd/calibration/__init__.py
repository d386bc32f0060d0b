"""Boards, bundle adjustment and rig refinement."""
