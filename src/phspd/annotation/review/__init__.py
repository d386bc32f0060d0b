"""A local page for checking labels and deciding on frames. Start from `server.serve_review`."""
