"""Checking a submission against a dataset, and turning its errors into a result."""
