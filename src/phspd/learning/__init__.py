"""Network blocks and the trainer."""
