"""Sorted frames and a model to profiles, with findings. Nothing here reads a file or prints."""
