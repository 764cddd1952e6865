"""A zip for TI's support: redacted, written, and read back."""
