"""Refusing a take that could only give wrong labels."""
