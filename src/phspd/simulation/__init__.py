"""The virtual studio."""
