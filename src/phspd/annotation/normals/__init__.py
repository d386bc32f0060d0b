"""Normal maps, masks and point clouds of the person, fused from the depth views."""
