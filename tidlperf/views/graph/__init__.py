"""The timed graph: what is drawn, what it is called, and how it is coloured."""
