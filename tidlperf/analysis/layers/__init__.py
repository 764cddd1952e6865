"""Each layer beside the others and beside the hardware."""
