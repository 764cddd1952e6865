"""The whole call: its parts, the Arm side, and the budget."""
