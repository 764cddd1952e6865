"""A `Result` or a `Difference` to one format a file. Nothing here computes a figure."""
