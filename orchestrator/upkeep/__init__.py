"""What a workspace holds, and freeing its space."""
