"""Which run, network and subgraph each table belongs to."""
