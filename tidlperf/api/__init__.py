"""What Python users hold, and the functions that give it to them."""
