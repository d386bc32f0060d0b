"""From a take's images to the person's points, and to what the solver reads."""
