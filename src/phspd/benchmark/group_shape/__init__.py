"""One body shape, with its uncertainty, from a group of images (Sengupta et al., 2021)."""
