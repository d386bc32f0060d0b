"""Ranking results, and publishing them as tables and a page."""
