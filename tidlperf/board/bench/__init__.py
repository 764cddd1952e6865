"""`bench` on the board: a small application of ours that calls one compiled model, and the code that runs it."""
