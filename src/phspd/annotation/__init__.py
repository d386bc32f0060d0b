"""From a take to labels, normals and a reviewed dataset."""
