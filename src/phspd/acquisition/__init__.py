"""Camera drivers and recording."""
