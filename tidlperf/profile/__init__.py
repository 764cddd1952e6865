"""What an analysis finds. Each figure is decided here once, for all that shows, compares or stores it."""
