"""The other datasets of the paper, packed into our format."""
