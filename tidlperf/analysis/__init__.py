"""Logs and a model to a `Result`. Pure: no files, no printing."""
