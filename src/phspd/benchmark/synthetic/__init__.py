"""A public stand-in for PHSPD, rendered by the studio."""
