"""The tuned recipe and the paper's, over a whole take."""
