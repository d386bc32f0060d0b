"""The base of every method that is a trained network."""
