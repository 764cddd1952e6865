"""A `Result` or a `Comparison` to one format a file. Nothing here computes a figure."""
