"""Two results, and what changed between them."""
