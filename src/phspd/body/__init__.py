"""The SMPL-layout body and its measurements."""
