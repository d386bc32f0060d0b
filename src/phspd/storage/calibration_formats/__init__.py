"""Other tools' calibration files."""
