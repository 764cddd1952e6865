"""What the formats share: blocks, grids, phrases and records."""
