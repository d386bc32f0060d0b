"""HumanSfP, its ablations, and polarnet."""
