"""What users hold, and the two ways in to it: `functions.py` for Python, and `commands.py` for the command line."""
