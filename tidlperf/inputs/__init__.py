"""Tell what a user passed, and open it."""
