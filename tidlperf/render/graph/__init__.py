"""The timed graph: what to draw, its DOT, and its layout."""
