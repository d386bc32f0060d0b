"""Splits, metrics, submissions and the leaderboard."""
