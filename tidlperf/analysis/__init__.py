"""Sorted frames and a model to a `Result`. Nothing here reads a file or prints."""
