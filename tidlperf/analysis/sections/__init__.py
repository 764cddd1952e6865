"""Divides a network into the parts that its owner knows: modules, stages, or ranges of their own."""
