"""Each subgraph's cycles: measured from its frames, or estimated from the model."""
