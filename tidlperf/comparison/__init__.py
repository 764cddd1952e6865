"""Two or more results, and what changed between them."""
