"""Two or more results, and what changed between them. `judge.py` alone says so; the rest are views of its changes."""
