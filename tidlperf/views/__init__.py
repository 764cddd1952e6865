"""Profiles and changes to documents: what is said, and in what order. Nothing here computes a figure."""
