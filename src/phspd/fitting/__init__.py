"""The body solver and its residuals."""
