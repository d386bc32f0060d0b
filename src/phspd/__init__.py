"""From cameras to a leaderboard: capture, annotate and benchmark human pose and shape."""
